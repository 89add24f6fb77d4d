AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: hpcplane, an event-driven control plane for HPC clusters

Parameters:
  DriftMinutes:
    Type: Number
    Default: 15
    MinValue: 1
    MaxValue: 1440
    Description: Minutes between drift checks of every cluster.
  Notifications:
    Type: String
    Default: "true"
    AllowedValues: ["true", "false"]
    Description: Send each failed operation, failed trigger and drift to the SNS topic, which always gets alarms and expiry warnings.
  LogRetentionDays:
    Type: Number
    Default: 30
    AllowedValues: [1, 3, 7, 14, 30, 60, 90, 180, 365, 731, 1827, 3653]
  StalledSeconds:
    Type: Number
    Default: 3600
    MinValue: 60
    Description: The age at which an unfinished operation raises an alarm.
  StepTimeoutSeconds:
    Type: Number
    Default: 60
    MinValue: 5
    MaxValue: 120 # The state machines give a task 150 s.
    Description: How long one turn of a step may take. A killed step's claims last this long.
  ClaimGraceSeconds:
    Type: Number
    Default: 300
    MinValue: 1
    Description: How long to look for a resource whose creation is in doubt before trying again.
  IntakeTimeoutSeconds:
    Type: Number
    Default: 30
    MinValue: 5
    MaxValue: 900
    Description: How long intake may take over a batch of ten requests.
  RedeliverySeconds:
    Type: Number
    Default: 180
    MinValue: 5
    MaxValue: 43200
    Description: The queue's visibility timeout. At least IntakeTimeoutSeconds; AWS advises six times.
  TriggerSources:
    Type: String
    Default: aws.s3
    AllowedPattern: '^(aws\.[a-z0-9.-]+(, ?aws\.[a-z0-9.-]+)*)?$'
    Description: The AWS event sources, separated by commas, whose events any sender's triggers may read. For S3, only those of buckets tagged hpcplane:allow=true.
  AllowedAccounts:
    Type: String
    Default: ""
    AllowedPattern: '^([0-9]{12}(,[0-9]{12})*)?$'
    Description: Other AWS accounts that clusters may be in, separated by commas. Each needs account-role.yaml.
  OwnersOnly:
    Type: String
    Default: "true"
    AllowedValues: ["true", "false"]
    Description: Only a cluster's owner, its editors or an administrator may change it or run jobs on it.
  Administrators:
    Type: String
    Default: ""
    AllowedPattern: '^((A[A-Z0-9]{15,127}(:[A-Za-z0-9+=.@_-]+)?|[0-9]{12}|event:[0-9]{12}/[^, ]+)(,(A[A-Z0-9]{15,127}(:[A-Za-z0-9+=.@_-]+)?|[0-9]{12}|event:[0-9]{12}/[^, ]+))*)?$'
    Description: Senders who may change any cluster, separated by commas. Give the ids of roles (AROA...) or users (AIDA...), not ARNs.
  PersonalRoles:
    Type: String
    Default: ""
    AllowedPattern: '^(AROA[A-Z0-9]+(,AROA[A-Z0-9]+)*)?$'
    Description: The ids of roles whose session names cannot be chosen freely, separated by commas. Each session name is then an owner.
  AllowedRegions:
    Type: String
    Default: ""
    AllowedPattern: '^([a-z0-9*-]+(,[a-z0-9*-]+)*)?$'
    Description: Where clusters may be, separated by commas, such as us-east-1,eu-*. Empty allows any Region.
  AllowedInstanceTypes:
    Type: String
    Default: ""
    AllowedPattern: '^([A-Za-z0-9.*_-]+(,[A-Za-z0-9.*_-]+)*)?$'
    Description: Types, families or patterns, separated by commas, such as m6i.large,c6i,r7*. Empty allows any.
  MaxClustersPerOwner:
    Type: Number
    Default: 0
    MinValue: 0
    Description: How many clusters one owner may have. 0 sets no limit.
  MaxNodesPerOwner:
    Type: Number
    Default: 0
    MinValue: 0
    Description: How many nodes one owner's clusters may grow to together. 0 sets no limit.
  RequiredLabels:
    Type: String
    Default: ""
    Description: Labels that every cluster must have, separated by commas.
  MaxLifetimeHours:
    Type: Number
    Default: 0
    MinValue: 0
    MaxValue: 87600
    Description: Every cluster must expire within this many hours. 0 sets no limit.
  AllowedInstanceProfiles:
    Type: String
    Default: ""
    AllowedPattern: '^(arn:[a-z-]+:iam::[0-9]{12}:instance-profile/[^, *]+(,arn:[a-z-]+:iam::[0-9]{12}:instance-profile/[^, *]+)*)?$'
    Description: The ARNs of existing instance profiles that nodes may use, separated by commas.
  AllowedPolicies:
    Type: String
    Default: ""
    AllowedPattern: '^(arn:[a-z-]+:iam::([0-9]{12}|aws):policy/[^, *]+(,arn:[a-z-]+:iam::([0-9]{12}|aws):policy/[^, *]+)*)?$'
    Description: The ARNs of managed policies that may be added to node roles, separated by commas.
  AllowedInstanceRoles:
    Type: String
    Default: ""
    AllowedPattern: '^(arn:[a-z-]+:iam::[0-9]{12}:role/[^, *]+(,arn:[a-z-]+:iam::[0-9]{12}:role/[^, *]+)*)?$'
    Description: The ARNs of the roles in allowed or imported instance profiles, where a role's name or path is not its profile's.
  ExtraNodeActions:
    Type: String
    Default: ""
    AllowedPattern: '^((?!iam:)[a-z0-9-]+:[A-Za-z0-9*]+(,(?!iam:)[a-z0-9-]+:[A-Za-z0-9*]+)*)?$'
    Description: Further actions that the boundary lets AllowedPolicies give to nodes, separated by commas. None of IAM's.
  AlibabaRoleArn:
    Type: String
    Default: ""
    Description: The RAM role that makes clusters on Alibaba Cloud. Empty turns that provider off.
  AlibabaOidcProviderArn:
    Type: String
    Default: ""
    Description: The RAM OIDC provider that trusts this account's identity tokens.
  AlibabaKeySecretArn:
    Type: String
    Default: ""
    AllowedPattern: '^(arn:[a-z-]+:secretsmanager:[^*?]+)?$'
    Description: In place of federation, a secret with an access key that may assume the RAM role.
  GoogleProject:
    Type: String
    Default: ""
    Description: The project for clusters on Google Cloud. Empty turns that provider off.
  GoogleWorkloadProvider:
    Type: String
    Default: ""
    Description: The workload identity pool provider that trusts this account, as projects/N/locations/...
  GoogleServiceAccount:
    Type: String
    Default: ""
    Description: A service account to act as. Empty uses the federated identity itself.
  CloudEndpoint:
    Type: String
    Default: ""
    Description: Leave empty. The sandbox puts the address of its stand-in cloud here.

Conditions:
  EveryMinute: !Equals [!Ref DriftMinutes, "1"]
  Notify: !Equals [!Ref Notifications, "true"]
  HasAlibabaKey: !Not [!Equals [!Ref AlibabaKeySecretArn, ""]]
  HasAllowedPolicies: !Not [!Equals [!Ref AllowedPolicies, ""]]
  HasAllowedProfiles: !Not [!Equals [!Ref AllowedInstanceProfiles, ""]]
  HasAllowedRoles: !Not [!Equals [!Ref AllowedInstanceRoles, ""]]
  HasExtraNodeActions: !Not [!Equals [!Ref ExtraNodeActions, ""]]

Globals:
  Function:
    CodeUri: ../functions
    Runtime: python3.13
    Architectures: [arm64]
    MemorySize: 1024 # For the share of a CPU that comes with it: start-up is mostly imports.
    Timeout: 60
    Tracing: Active
    LoggingConfig:
      LogGroup: !Ref LogGroup
    Environment:
      Variables:
        DEPLOYMENT: !Ref AWS::StackName
        ACCOUNT_ID: !Ref AWS::AccountId
        PARTITION: !Ref AWS::Partition
        TABLE_NAME: !Ref Table
        EVENT_BUS_NAME: !Ref EventBus
        QUEUE_URL: !Ref RequestQueue
        # Machines are referred to by name, because they refer to the functions.
        MACHINE_ARN_PREFIX: !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${AWS::StackName}-
        NODE_BOUNDARY_ARN: !Ref NodeBoundary
        ALIBABA_ROLE_ARN: !Ref AlibabaRoleArn
        ALIBABA_OIDC_PROVIDER_ARN: !Ref AlibabaOidcProviderArn
        ALIBABA_KEY_SECRET_ARN: !Ref AlibabaKeySecretArn
        GOOGLE_PROJECT: !Ref GoogleProject
        GOOGLE_WORKLOAD_PROVIDER: !Ref GoogleWorkloadProvider
        GOOGLE_SERVICE_ACCOUNT: !Ref GoogleServiceAccount
        TRIGGER_SOURCES: !Ref TriggerSources
        ALLOWED_ACCOUNTS: !Ref AllowedAccounts
        # The roles of account-role.yaml are this and -read, -write or -jobs.
        ACCOUNT_ROLE_PREFIX: !Sub ${AWS::StackName}-${AWS::Region}
        ACCOUNT_ACCESS: read
        OWNERS_ONLY: !Ref OwnersOnly
        ADMINISTRATORS: !Ref Administrators
        PERSONAL_ROLES: !Ref PersonalRoles
        ALLOWED_REGIONS: !Ref AllowedRegions
        ALLOWED_INSTANCE_TYPES: !Ref AllowedInstanceTypes
        MAX_CLUSTERS_PER_OWNER: !Ref MaxClustersPerOwner
        MAX_NODES_PER_OWNER: !Ref MaxNodesPerOwner
        REQUIRED_LABELS: !Ref RequiredLabels
        MAX_LIFETIME_HOURS: !Ref MaxLifetimeHours
        ALLOWED_INSTANCE_PROFILES: !Ref AllowedInstanceProfiles
        ALLOWED_POLICIES: !Ref AllowedPolicies
        CLOUD_ENDPOINT: !Ref CloudEndpoint
        CLAIM_GRACE_SECONDS: !Ref ClaimGraceSeconds
        DEBOUNCE_SECONDS: "10"
        POWERTOOLS_SERVICE_NAME: hpcplane
        POWERTOOLS_METRICS_NAMESPACE: hpcplane
        POWERTOOLS_LOG_LEVEL: INFO

Resources:
  # ---- Queues, table, bus and logs

  RequestQueue:
    Type: AWS::SQS::Queue
    Properties:
      QueueName: !Sub ${AWS::StackName}-requests.fifo
      FifoQueue: true
      ContentBasedDeduplication: true
      SqsManagedSseEnabled: true
      MessageRetentionPeriod: 1209600
      VisibilityTimeout: !Ref RedeliverySeconds
      RedrivePolicy:
        deadLetterTargetArn: !GetAtt DeadLetterQueue.Arn
        maxReceiveCount: 10 # Bad requests are rejected, so only an outage gets this far.

  DeadLetterQueue:
    Type: AWS::SQS::Queue
    Properties:
      QueueName: !Sub ${AWS::StackName}-dead-letters.fifo
      FifoQueue: true
      SqsManagedSseEnabled: true
      MessageRetentionPeriod: 1209600

  # EventBridge and Lambda cannot put dead letters on a FIFO queue.
  EventDeadLetterQueue:
    Type: AWS::SQS::Queue
    Properties:
      QueueName: !Sub ${AWS::StackName}-dead-events
      SqsManagedSseEnabled: true
      MessageRetentionPeriod: 1209600

  EventDeadLetterQueuePolicy:
    Type: AWS::SQS::QueuePolicy
    Properties:
      Queues: [!Ref EventDeadLetterQueue]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: events.amazonaws.com}
            Action: sqs:SendMessage
            Resource: !GetAtt EventDeadLetterQueue.Arn
            Condition:
              ArnLike:
                aws:SourceArn: !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:rule/${AWS::StackName}*

  Table:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      TableName: !Ref AWS::StackName
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions:
        - {AttributeName: pk, AttributeType: S}
        - {AttributeName: sk, AttributeType: S}
        - {AttributeName: listing_pk, AttributeType: S}
        - {AttributeName: listing_sk, AttributeType: S}
      KeySchema:
        - {AttributeName: pk, KeyType: HASH}
        - {AttributeName: sk, KeyType: RANGE}
      GlobalSecondaryIndexes:
        - IndexName: listing
          KeySchema:
            - {AttributeName: listing_pk, KeyType: HASH}
            - {AttributeName: listing_sk, KeyType: RANGE}
          Projection: {ProjectionType: ALL}
      TimeToLiveSpecification: {AttributeName: expire_time, Enabled: true}
      PointInTimeRecoverySpecification: {PointInTimeRecoveryEnabled: true}

  EventBus:
    Type: AWS::Events::EventBus
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      Name: !Ref AWS::StackName

  LogGroup:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /hpcplane/${AWS::StackName}
      RetentionInDays: !Ref LogRetentionDays

  # ---- Functions, each with a role of its own

  IntakeFunction:
    Type: AWS::Serverless::Function
    Properties:
      Description: Stores each request once and starts it when its turn comes
      Handler: hpcplane.handlers.intake.handler
      Role: !GetAtt IntakeRole.Arn
      Timeout: !Ref IntakeTimeoutSeconds
      Environment:
        Variables:
          FORWARD_ROLE_ID: !GetAtt ForwardRole.RoleId
      Events:
        Requests:
          Type: SQS
          Properties:
            Queue: !GetAtt RequestQueue.Arn
            BatchSize: 10
            FunctionResponseTypes: [ReportBatchItemFailures]

  IntakeRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      ManagedPolicyArns:
        - !Ref TelemetryPolicy
        - !Ref TablePolicy
        - !Ref ExecutionsPolicy
        - !Ref PublishPolicy
      Policies:
        - PolicyName: receive
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["sqs:ReceiveMessage", "sqs:DeleteMessage", "sqs:GetQueueAttributes"]
                Resource: !GetAtt RequestQueue.Arn

  ForwardFunction:
    Type: AWS::Serverless::Function
    Properties:
      Description: Puts Cluster Request events on the queue, grouped by cluster
      Handler: hpcplane.handlers.forward.handler
      Role: !GetAtt ForwardRole.Arn
      DeadLetterQueue: {Type: SQS, TargetArn: !GetAtt EventDeadLetterQueue.Arn}
      Events:
        Requests:
          Type: EventBridgeRule
          Properties:
            RuleName: !Sub ${AWS::StackName}-requests
            EventBusName: !Ref EventBus
            DeadLetterConfig: {Arn: !GetAtt EventDeadLetterQueue.Arn}
            Pattern:
              detail-type: [Cluster Request]

  ForwardRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      ManagedPolicyArns:
        - !Ref TelemetryPolicy
      Policies:
        - PolicyName: send
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: sqs:SendMessage
                Resource: [!GetAtt RequestQueue.Arn, !GetAtt EventDeadLetterQueue.Arn]

  BeginFunction:
    Type: AWS::Serverless::Function
    Properties:
      Description: Checks a request and stores the spec that it leads to
      Handler: hpcplane.handlers.begin.handler
      Role: !GetAtt BeginRole.Arn
      Environment:
        Variables:
          STEP_ROLE_ARN: !GetAtt StepRole.Arn

  BeginRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      ManagedPolicyArns:
        - !Ref TelemetryPolicy
        - !Ref AccountReadPolicy
        - !Ref TablePolicy
        - !Ref PublishPolicy
        - !Ref CloudReadPolicy
        - !Ref SlurmReadPolicy
        - !Ref OtherCloudsPolicy
        - !Ref CatalogPolicy
      Policies:
        - PolicyName: other-clouds
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: PasswordsThatSpecsName
                Effect: Allow
                Action: secretsmanager:DescribeSecret
                Resource: !Sub arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:hpcplane/*

  StepFunction:
    Type: AWS::Serverless::Function
    Properties:
      Description: Converges one stage. The only function that changes clusters
      Handler: hpcplane.handlers.step.handler
      Role: !GetAtt StepRole.Arn
      Timeout: !Ref StepTimeoutSeconds
      Environment:
        Variables:
          ACCOUNT_ACCESS: write

  StepRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      ManagedPolicyArns:
        - !Ref TelemetryPolicy
        - !Ref TablePolicy
        - !Ref CloudReadPolicy
        - !Ref SlurmReadPolicy
        - !Ref OtherCloudsPolicy
        - !Ref Ec2WritePolicy
        - !Ref StorageWritePolicy
        - !Ref SchedulerWritePolicy
        - !Ref IamWritePolicy
      Policies:
        - PolicyName: other-clouds
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: PasswordsThatSpecsName
                Effect: Allow
                Action: secretsmanager:GetSecretValue
                Resource: !Sub arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:hpcplane/*
        - PolicyName: other-accounts
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: sts:AssumeRole
                Resource: !Sub arn:${AWS::Partition}:iam::*:role/${AWS::StackName}-${AWS::Region}-write
                Condition:
                  StringEquals: {"aws:ResourceAccount": !Split [",", !Ref AllowedAccounts]}
        - PolicyName: last-look-at-jobs
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: states:StartExecution
                Resource: !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${AWS::StackName}-job
              - Effect: Allow
                Action: states:DescribeExecution
                Resource: !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:execution:${AWS::StackName}-job:*

  FinishFunction:
    Type: AWS::Serverless::Function
    Properties:
      Description: Records how an operation ended and starts the next
      Handler: hpcplane.handlers.finish.handler
      Role: !GetAtt FinishRole.Arn

  FinishRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      ManagedPolicyArns:
        - !Ref TelemetryPolicy
        - !Ref TablePolicy
        - !Ref ExecutionsPolicy
        - !Ref PublishPolicy

  DriftFunction:
    Type: AWS::Serverless::Function
    Properties:
      Description: Compares clusters with what was last applied
      Handler: hpcplane.handlers.drift.handler
      Role: !GetAtt DriftRole.Arn
      Timeout: 120
      Environment:
        Variables:
          STEP_ROLE_ARN: !GetAtt StepRole.Arn

  DriftRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      ManagedPolicyArns:
        - !Ref TelemetryPolicy
        - !Ref AccountReadPolicy
        - !Ref TablePolicy
        - !Ref ExecutionsPolicy
        - !Ref PublishPolicy
        - !Ref CloudReadPolicy
        - !Ref SlurmReadPolicy
        - !Ref OtherCloudsPolicy
        - !Ref CatalogPolicy
      Policies:
        - PolicyName: other-clouds
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: PasswordsThatSpecsName
                Effect: Allow
                Action: secretsmanager:DescribeSecret
                Resource: !Sub arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:hpcplane/*

  JobFunction:
    Type: AWS::Serverless::Function
    Properties:
      # Named, so that its role can say where its rules may send events.
      FunctionName: !Sub ${AWS::StackName}-job
      Description: Submits and follows jobs, and keeps the rules of triggers
      Handler: hpcplane.handlers.job.handler
      Role: !GetAtt JobRole.Arn
      Timeout: !Ref StepTimeoutSeconds
      DeadLetterQueue: {Type: SQS, TargetArn: !GetAtt EventDeadLetterQueue.Arn}
      Environment:
        Variables:
          EVENT_DEAD_LETTER_ARN: !GetAtt EventDeadLetterQueue.Arn
          ACCOUNT_ACCESS: jobs
      Events:
        BatchJobs:
          Type: EventBridgeRule
          Properties:
            RuleName: !Sub ${AWS::StackName}-batch-jobs
            Pattern:
              source: [aws.batch]
              detail-type: [Batch Job State Change]
              detail:
                status: [RUNNING, SUCCEEDED, FAILED]
                # The event may not have the job's tags. The function ignores other stacks' jobs.
                jobDefinition:
                  - prefix: !Sub arn:${AWS::Partition}:batch:${AWS::Region}:${AWS::AccountId}:job-definition/hpcplane_
                arrayProperties: {index: [{exists: false}]}

  # The rules of triggers are named STACK.HASH, on the default bus or on the stack's.
  TriggerRulesPermission:
    Type: AWS::Lambda::Permission
    Properties:
      FunctionName: !Ref JobFunction
      Action: lambda:InvokeFunction
      Principal: events.amazonaws.com
      SourceArn: !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:rule/${AWS::StackName}.*

  OwnBusTriggerRulesPermission:
    Type: AWS::Lambda::Permission
    Properties:
      FunctionName: !Ref JobFunction
      Action: lambda:InvokeFunction
      Principal: events.amazonaws.com
      SourceArn: !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:rule/${AWS::StackName}/${AWS::StackName}.*

  JobRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      ManagedPolicyArns:
        - !Ref TelemetryPolicy
        - !Ref AccountJobsPolicy
        - !Ref TablePolicy
        - !Ref ExecutionsPolicy
        - !Ref PublishPolicy
        - !Ref JobReadPolicy
        - !Ref SlurmReadPolicy
        - !Ref OtherCloudsPolicy
        - !Ref JobWritePolicy
      Policies:
        - PolicyName: other-clouds
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: PasswordsThatSpecsName
                Effect: Allow
                Action: secretsmanager:GetSecretValue
                Resource: !Sub arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:hpcplane/*
        - PolicyName: triggers
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["events:PutRule", "events:RemoveTargets", "events:DeleteRule"]
                Resource:
                  - !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:rule/${AWS::StackName}.*
                  - !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:rule/${AWS::StackName}/${AWS::StackName}.*
              - Effect: Allow
                Action: events:PutTargets
                Resource:
                  - !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:rule/${AWS::StackName}.*
                  - !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:rule/${AWS::StackName}/${AWS::StackName}.*
                Condition:
                  ForAllValues:ArnEquals:
                    events:TargetArn: !Sub arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${AWS::StackName}-job
              - Effect: Allow
                Action: sqs:SendMessage
                Resource: !GetAtt EventDeadLetterQueue.Arn

  QueryFunction:
    Type: AWS::Serverless::Function
    Properties:
      Description: Answers questions that only a provider can. It changes nothing
      Handler: hpcplane.handlers.query.handler
      Role: !GetAtt QueryRole.Arn
      Timeout: 25 # Within the client's patience.

  QueryRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      ManagedPolicyArns:
        - !Ref TelemetryPolicy
        - !Ref AccountReadPolicy
        - !Ref QueryPolicy
        - !Ref SlurmReadPolicy
        - !Ref OtherCloudsPolicy
      Policies:
        - PolicyName: read
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["dynamodb:GetItem", "dynamodb:Query"]
                Resource: !GetAtt Table.Arn

  # A lost tick needs no dead letter: the next one does its work.
  SweepFunction:
    Type: AWS::Serverless::Function
    Properties:
      Description: Picks up whatever a crash left, and chores that have fallen due
      Handler: hpcplane.handlers.sweep.handler
      Role: !GetAtt SweepRole.Arn
      Events:
        Tick:
          Type: Schedule
          Properties:
            Name: !Sub ${AWS::StackName}-sweep
            Schedule: rate(1 minute)
        ExecutionEnded:
          Type: EventBridgeRule
          Properties:
            RuleName: !Sub ${AWS::StackName}-execution-ended
            DeadLetterConfig: {Arn: !GetAtt EventDeadLetterQueue.Arn}
            Pattern:
              source: [aws.states]
              detail-type: [Step Functions Execution Status Change]
              detail:
                status: [FAILED, TIMED_OUT, ABORTED]
                stateMachineArn: [!Ref ProvisionMachine, !Ref TeardownMachine, !Ref DriftMachine]

  SweepRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      ManagedPolicyArns:
        - !Ref TelemetryPolicy
        - !Ref AccountReadPolicy
        - !Ref TablePolicy
        - !Ref ExecutionsPolicy
        - !Ref PublishPolicy
        - !Ref CloudReadPolicy
        - !Ref SlurmReadPolicy
        - !Ref OtherCloudsPolicy

  TriggerFunction:
    Type: AWS::Serverless::Function
    Properties:
      Description: Starts a drift check of a cluster that someone else has touched
      Handler: hpcplane.handlers.trigger.handler
      Role: !GetAtt TriggerRole.Arn
      Environment:
        Variables:
          STEP_ROLE_ARN: !GetAtt StepRole.Arn
      Events:
        ApiCalls:
          Type: EventBridgeRule
          Properties:
            RuleName: !Sub ${AWS::StackName}-api-calls
            DeadLetterConfig: {Arn: !GetAtt EventDeadLetterQueue.Arn}
            Pattern:
              source: [aws.ec2, aws.elasticfilesystem, aws.fsx, aws.batch, aws.pcs, aws.ssm, aws.iam]
              detail-type: [AWS API Call via CloudTrail]
              detail:
                errorCode: [{exists: false}]
                # Writes to what we manage. Jobs, instances and interfaces come and go all day.
                eventName: [
                  CreateTags, DeleteTags, TagResource, UntagResource,
                  ModifyVpcAttribute, DeleteVpc, AssociateVpcCidrBlock, DisassociateVpcCidrBlock,
                  CreateSubnet, ModifySubnetAttribute, DeleteSubnet,
                  AttachInternetGateway, DetachInternetGateway, DeleteInternetGateway,
                  ReleaseAddress, DeleteNatGateway, ModifyVpcEndpoint, DeleteVpcEndpoints,
                  CreateRoute, ReplaceRoute, DeleteRoute, DeleteRouteTable,
                  AssociateRouteTable, DisassociateRouteTable, ReplaceRouteTableAssociation,
                  {prefix: AuthorizeSecurityGroup}, {prefix: RevokeSecurityGroup},
                  ModifySecurityGroupRules, DeleteSecurityGroup, DeletePlacementGroup,
                  CreateLaunchTemplateVersion, ModifyLaunchTemplate, {prefix: DeleteLaunchTemplate},
                  {prefix: UpdateFileSystem}, {prefix: DeleteFileSystem}, PutFileSystemPolicy,
                  PutBackupPolicy, PutLifecycleConfiguration, DeleteAccessPoint,
                  CreateMountTarget, ModifyMountTargetSecurityGroups, DeleteMountTarget,
                  UpdateDataRepositoryAssociation, DeleteDataRepositoryAssociation,
                  {prefix: UpdateCompute}, {prefix: DeleteCompute}, UpdateJobQueue, DeleteJobQueue,
                  UpdateCluster, DeleteCluster, UpdateQueue, DeleteQueue,
                  UpdateDocumentDefaultVersion, DeleteDocument, AddTagsToResource, RemoveTagsFromResource,
                  UpdateSchedulingPolicy, DeleteSchedulingPolicy, DeregisterJobDefinition,
                  {prefix: PutRole}, {prefix: DeleteRole}, UpdateRole, UpdateAssumeRolePolicy,
                  AttachRolePolicy, DetachRolePolicy, TagRole, UntagRole,
                  AddRoleToInstanceProfile, RemoveRoleFromInstanceProfile, DeleteInstanceProfile,
                  TagInstanceProfile, UntagInstanceProfile,
                ]
        BlockedQueues:
          Type: EventBridgeRule
          Properties:
            RuleName: !Sub ${AWS::StackName}-blocked-queues
            DeadLetterConfig: {Arn: !GetAtt EventDeadLetterQueue.Arn}
            Pattern:
              source: [aws.batch]
              # Batch announces no change to a queue or an environment, only this symptom.
              detail-type: [Batch Job Queue Blocked]

  TriggerRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      ManagedPolicyArns:
        - !Ref TelemetryPolicy
        - !Ref TablePolicy
        - !Ref ExecutionsPolicy

  # ---- State machines. Steps keep their own deadlines.

  ProvisionMachine:
    Type: AWS::Serverless::StateMachine
    Properties:
      Name: !Sub ${AWS::StackName}-provision
      DefinitionUri: ../statemachines/provision.asl.json
      DefinitionSubstitutions:
        BeginFunctionArn: !GetAtt BeginFunction.Arn
        StepFunctionArn: !GetAtt StepFunction.Arn
        FinishFunctionArn: !GetAtt FinishFunction.Arn
      Tracing: {Enabled: true}
      Policies:
        - LambdaInvokePolicy: {FunctionName: !Ref BeginFunction}
        - LambdaInvokePolicy: {FunctionName: !Ref StepFunction}
        - LambdaInvokePolicy: {FunctionName: !Ref FinishFunction}

  TeardownMachine:
    Type: AWS::Serverless::StateMachine
    Properties:
      Name: !Sub ${AWS::StackName}-teardown
      DefinitionUri: ../statemachines/teardown.asl.json
      DefinitionSubstitutions:
        BeginFunctionArn: !GetAtt BeginFunction.Arn
        StepFunctionArn: !GetAtt StepFunction.Arn
        FinishFunctionArn: !GetAtt FinishFunction.Arn
      Tracing: {Enabled: true}
      Policies:
        - LambdaInvokePolicy: {FunctionName: !Ref BeginFunction}
        - LambdaInvokePolicy: {FunctionName: !Ref StepFunction}
        - LambdaInvokePolicy: {FunctionName: !Ref FinishFunction}

  DriftMachine:
    Type: AWS::Serverless::StateMachine
    Properties:
      Name: !Sub ${AWS::StackName}-drift
      DefinitionUri: ../statemachines/drift.asl.json
      DefinitionSubstitutions:
        DriftFunctionArn: !GetAtt DriftFunction.Arn
      Tracing: {Enabled: true}
      Policies:
        - LambdaInvokePolicy: {FunctionName: !Ref DriftFunction}
      Events:
        Fleet:
          Type: Schedule
          Properties:
            Name: !Sub ${AWS::StackName}-drift
            Schedule: !If [EveryMinute, rate(1 minute), !Sub "rate(${DriftMinutes} minutes)"]
            Input: '{"task": "fleet"}'
            DeadLetterConfig: {Arn: !GetAtt EventDeadLetterQueue.Arn}

  JobMachine:
    Type: AWS::Serverless::StateMachine
    Properties:
      Name: !Sub ${AWS::StackName}-job
      DefinitionUri: ../statemachines/job.asl.json
      DefinitionSubstitutions:
        JobFunctionArn: !GetAtt JobFunction.Arn
      Tracing: {Enabled: true}
      Policies:
        - LambdaInvokePolicy: {FunctionName: !Ref JobFunction}

  # ---- What the functions may do in the control plane

  TelemetryPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: ["logs:CreateLogStream", "logs:PutLogEvents"]
            Resource: !GetAtt LogGroup.Arn
          - Effect: Allow
            Action: ["xray:PutTraceSegments", "xray:PutTelemetryRecords"]
            Resource: "*"

  TablePolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action:
              - dynamodb:GetItem
              - dynamodb:Query
              - dynamodb:PutItem
              - dynamodb:DeleteItem
              - dynamodb:ConditionCheckItem
            Resource: [!GetAtt Table.Arn, !Sub "${Table.Arn}/index/listing"]

  ExecutionsPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: states:StartExecution
            Resource:
              - !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${AWS::StackName}-provision
              - !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${AWS::StackName}-teardown
              - !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${AWS::StackName}-drift
              - !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${AWS::StackName}-job
          - Effect: Allow
            Action: states:DescribeExecution
            Resource:
              - !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:execution:${AWS::StackName}-provision:*
              - !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:execution:${AWS::StackName}-teardown:*
              - !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:execution:${AWS::StackName}-drift:*
              - !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:execution:${AWS::StackName}-job:*

  PublishPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: events:PutEvents
            Resource: !GetAtt EventBus.Arn

  # ---- The way into other accounts. `python infra/generate.py` gives their roles the grants below.

  AccountReadPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: sts:AssumeRole
            Resource: !Sub arn:${AWS::Partition}:iam::*:role/${AWS::StackName}-${AWS::Region}-read
            Condition:
              StringEquals: {"aws:ResourceAccount": !Split [",", !Ref AllowedAccounts]}

  AccountJobsPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: sts:AssumeRole
            Resource: !Sub arn:${AWS::Partition}:iam::*:role/${AWS::StackName}-${AWS::Region}-jobs
            Condition:
              StringEquals: {"aws:ResourceAccount": !Split [",", !Ref AllowedAccounts]}

  # ---- Policies to attach to the roles of people and programs. IAM deletes no attached policy,
  # so they outlive the stack. Giving them names would replace the ones that are attached.

  SenderPolicy:
    Type: AWS::IAM::ManagedPolicy
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: sqs:SendMessage
            Resource: !GetAtt RequestQueue.Arn
          - Effect: Allow
            Action: cloudformation:DescribeStacks
            Resource: !Sub arn:${AWS::Partition}:cloudformation:${AWS::Region}:${AWS::AccountId}:stack/${AWS::StackName}/*

  ReaderPolicy:
    Type: AWS::IAM::ManagedPolicy
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: cloudformation:DescribeStacks
            Resource: !Sub arn:${AWS::Partition}:cloudformation:${AWS::Region}:${AWS::AccountId}:stack/${AWS::StackName}/*
          - Effect: Allow
            Action: ["dynamodb:GetItem", "dynamodb:Query"]
            Resource: [!GetAtt Table.Arn, !Sub "${Table.Arn}/index/listing"]
          - Effect: Allow
            Action: lambda:InvokeFunction
            Resource: !GetAtt QueryFunction.Arn
          - Effect: Allow
            Action: logs:FilterLogEvents
            Resource: !GetAtt LogGroup.Arn

  # ---- What the functions may do in the cloud. Clusters may be in any Region.

  CatalogPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Resource: "*"
            Action:
              - ec2:DescribeAvailabilityZones
              - ec2:DescribeImages
              - ec2:DescribeInstanceTypeOfferings
              - ec2:DescribeInstanceTypes
              - ec2:DescribeKeyPairs
              - ec2:DescribeRegions
              - ec2:DescribeVpcEndpointServices
              - ecr:ListTagsForResource
              - iam:GetPolicy
              - iam:GetPolicyVersion
              - kms:DescribeKey
              - kms:GetKeyPolicy
              - kms:ListGrants
              - kms:ListResourceTags
              - resource-groups:GetGroup
              - s3:GetBucketTagging
              - s3:ListAllMyBuckets
              - servicequotas:GetServiceQuota
              - servicequotas:ListServiceQuotas
          - Sid: RoomForTriggers
            Effect: Allow
            Action: events:ListRules
            Resource: "*"
          - Sid: WhoMayNameADirectoryPassword
            Effect: Allow
            Action: secretsmanager:DescribeSecret
            Resource: !Sub arn:${AWS::Partition}:secretsmanager:*:${AWS::AccountId}:secret:hpcplane/directory/*
          - Sid: DefaultHostManagement
            Effect: Allow
            Action: ssm:GetServiceSetting
            Resource: !Sub arn:${AWS::Partition}:ssm:*:${AWS::AccountId}:servicesetting/ssm/managed-instance/default-ec2-instance-management-role
          - Sid: DefaultImages
            Effect: Allow
            Action: ssm:GetParameter
            Resource: !Sub arn:${AWS::Partition}:ssm:*::parameter/aws/service/*

  CloudReadPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Resource: "*"
            Action:
              - batch:DescribeComputeEnvironments
              - batch:DescribeJobQueues
              - batch:DescribeJobs
              - batch:DescribeSchedulingPolicies
              - batch:ListJobs
              - batch:ListSchedulingPolicies
              - ec2:DescribeAddresses
              - ec2:DescribeCapacityReservations
              - ec2:DescribeInternetGateways
              - ec2:DescribeLaunchTemplateVersions
              - ec2:DescribeLaunchTemplates
              - ec2:DescribeNatGateways
              - ec2:DescribeNetworkAcls
              - ec2:DescribeNetworkInterfaceAttribute
              - ec2:DescribeNetworkInterfaces
              - ec2:DescribePlacementGroups
              - ec2:DescribeRouteTables
              - ec2:DescribeSecurityGroups
              - ec2:DescribeSubnets
              - ec2:DescribeVpcAttribute
              - ec2:DescribeVpcEndpoints
              - ec2:DescribeVpcs
              - ecs:DescribeClusters
              - elasticfilesystem:DescribeFileSystemPolicy
              - elasticfilesystem:DescribeFileSystems
              - elasticfilesystem:DescribeMountTargetSecurityGroups
              - elasticfilesystem:DescribeMountTargets
              - fsx:DescribeDataRepositoryAssociations
              - fsx:DescribeFileSystems
              - iam:GetInstanceProfile
              - iam:GetRole
              - iam:GetRolePolicy
              - iam:ListAttachedRolePolicies
              - iam:ListInstanceProfiles
              - iam:ListRolePolicies
              - iam:ListRoles
              - pcs:GetCluster
              - pcs:GetComputeNodeGroup
              - pcs:GetQueue
              - pcs:ListClusters
              - pcs:ListComputeNodeGroups
              - pcs:ListQueues
              - pcs:ListTagsForResource
          - Sid: SlurmDocuments
            Effect: Allow
            Action: ["ssm:DescribeDocument", "ssm:ListTagsForResource"]
            Resource: !Sub arn:${AWS::Partition}:ssm:*:${AWS::AccountId}:document/hpcplane-slurm-read-*
          # An imported cluster's login nodes have no tag of ours, and its delete must count jobs.
          - Sid: ImportedLoginNodes
            Effect: Allow
            Action: ssm:SendCommand
            Resource: !Sub arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:instance/*
            Condition:
              "Null": {"ssm:resourceTag/aws:pcs:cluster-id": "false"}

  # SendCommand needs both a document and a node. This document holds a fixed script.
  SlurmReadPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          # By name alone: under a tag condition a missing document would read as a denial.
          - Sid: FixedScript
            Effect: Allow
            Action: ssm:SendCommand
            Resource: !Sub arn:${AWS::Partition}:ssm:*:${AWS::AccountId}:document/hpcplane-slurm-read-*
          - Sid: OurNodes
            Effect: Allow
            Action: ssm:SendCommand
            Resource: !Sub arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:instance/*
            Condition:
              StringEquals: {"ssm:resourceTag/hpcplane:deployment": !Ref AWS::StackName}
          - Sid: AllowedNodes
            Effect: Allow
            Action: ssm:SendCommand
            Resource: !Sub arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:instance/*
            Condition:
              StringEquals: {"ssm:resourceTag/hpcplane:allow": "true"}
          - Sid: FindNodesAndAnswers
            Effect: Allow
            Action:
              - ec2:DescribeInstances
              - ssm:DescribeInstanceInformation
              - ssm:GetCommandInvocation
              - ssm:ListCommands
            Resource: "*"

  QueryPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: FindAndShareUse
            Effect: Allow
            Resource: "*"
            Action:
              - batch:DescribeComputeEnvironments
              - batch:DescribeJobDefinitions
              - batch:DescribeJobQueues
              - batch:DescribeJobs
              - batch:GetJobQueueSnapshot
              - ec2:DescribeInstanceTypeOfferings
              - ec2:DescribeInstanceTypes
              - ec2:DescribeRegions
              - ec2:DescribeSubnets
              - ec2:DescribeVpcs
              - pcs:GetCluster
              - pcs:ListClusters
              - pcs:ListQueues
              - pcs:ListTagsForResource
          - Sid: LogsOfOurJobs
            Effect: Allow
            Action: logs:GetLogEvents
            Resource: !Sub arn:${AWS::Partition}:logs:*:${AWS::AccountId}:log-group:/aws/batch/job:log-stream:hpcplane_*

  # Signing in to Alibaba Cloud. Google checks a signed request, which needs no grant.
  OtherCloudsPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - !If
            - HasAlibabaKey
            - Sid: AlibabaKey
              Effect: Allow
              Action: secretsmanager:GetSecretValue
              Resource: [!Ref AlibabaKeySecretArn, !Sub "${AlibabaKeySecretArn}-??????"]
            - Sid: AlibabaToken
              Effect: Allow
              Action: sts:GetWebIdentityToken
              Resource: "*"
              Condition:
                ForAllValues:StringEquals: {"sts:IdentityTokenAudience": sts.aliyuncs.com}
                "Null": {"sts:IdentityTokenAudience": "false"}

  Ec2WritePolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: CreateWithOurTag
            Effect: Allow
            Action:
              - ec2:AllocateAddress
              - ec2:CreateInternetGateway
              - ec2:CreateLaunchTemplate
              - ec2:CreateNatGateway
              - ec2:CreatePlacementGroup
              - ec2:CreateRouteTable
              - ec2:CreateSecurityGroup
              - ec2:CreateSubnet
              - ec2:CreateVpc
              - ec2:CreateVpcEndpoint
            Resource: "*"
            Condition:
              StringEquals: {"aws:RequestTag/hpcplane:deployment": !Ref AWS::StackName}
          - Sid: CreateGroupsInUsersNetworks
            Effect: Allow
            Action: ec2:CreateSecurityGroup
            Resource: !Sub arn:${AWS::Partition}:ec2:*:*:vpc/*
          - Sid: TagOnCreate
            Effect: Allow
            Action: ec2:CreateTags
            Resource: "*"
            Condition:
              "Null": {"ec2:CreateAction": "false"}
          # EC2 also checks a create against the parents that it names, so creates recur here.
          - Sid: ChangeOurs
            Effect: Allow
            Action:
              - ec2:AssociateRouteTable
              - ec2:AttachInternetGateway
              - ec2:AuthorizeSecurityGroupEgress
              - ec2:AuthorizeSecurityGroupIngress
              - ec2:CreateNatGateway
              - ec2:CreateRoute
              - ec2:CreateRouteTable
              - ec2:CreateSubnet
              - ec2:CreateTags
              - ec2:CreateVpcEndpoint
              - ec2:DeleteInternetGateway
              - ec2:DeleteLaunchTemplate
              - ec2:DeleteNatGateway
              - ec2:DeletePlacementGroup
              - ec2:DeleteRoute
              - ec2:DeleteRouteTable
              - ec2:DeleteSecurityGroup
              - ec2:DeleteSubnet
              - ec2:DeleteTags
              - ec2:DeleteVpc
              - ec2:DeleteVpcEndpoints
              - ec2:DetachInternetGateway
              - ec2:DisassociateRouteTable
              - ec2:ModifySubnetAttribute
              - ec2:ModifyVpcAttribute
              - ec2:ModifyVpcEndpoint
              - ec2:ReleaseAddress
              - ec2:ReplaceRoute
              - ec2:ReplaceRouteTableAssociation
              - ec2:RevokeSecurityGroupEgress
              - ec2:RevokeSecurityGroupIngress
            Resource: "*"
            Condition:
              StringEquals: {"aws:ResourceTag/hpcplane:deployment": !Ref AWS::StackName}
          # A repair takes out of our endpoint whatever someone put in. The endpoint must be ours.
          - Sid: StrangersInOurEndpoints
            Effect: Allow
            Action: ec2:ModifyVpcEndpoint
            Resource:
              - !Sub arn:${AWS::Partition}:ec2:*:*:route-table/*
              - !Sub arn:${AWS::Partition}:ec2:*:*:security-group/*
              - !Sub arn:${AWS::Partition}:ec2:*:*:subnet/*
          # Runtime Monitoring puts these in our VPC, which cannot be deleted while they are there.
          - Sid: WhatGuardDutyAdds
            Effect: Allow
            Action: ["ec2:DeleteSecurityGroup", "ec2:DeleteVpcEndpoints", "ec2:ModifyVpcEndpoint"]
            Resource:
              - !Sub arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:security-group/*
              - !Sub arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:vpc-endpoint/*
            Condition:
              StringEquals: {"aws:ResourceTag/GuardDutyManaged": "true"}
          - Sid: PrivateDnsOfEndpoints
            Effect: Allow
            Action: route53:AssociateVPCWithHostedZone
            Resource: "*"

  StorageWritePolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: CreateWithOurTag
            Effect: Allow
            Action: elasticfilesystem:CreateFileSystem
            Resource: "*"
            Condition:
              StringEquals: {"aws:RequestTag/hpcplane:deployment": !Ref AWS::StackName}
          - Sid: CreateLustreWithOurTag
            Effect: Allow
            Action: ["fsx:CreateFileSystem", "fsx:TagResource"] # FSx has no key for tag-on-create.
            Resource: !Sub arn:${AWS::Partition}:fsx:*:${AWS::AccountId}:file-system/*
            Condition:
              StringEquals: {"aws:RequestTag/hpcplane:deployment": !Ref AWS::StackName}
          - Sid: CreateLinkWithOurTag
            Effect: Allow
            Action: ["fsx:CreateDataRepositoryAssociation", "fsx:TagResource"]
            Resource: !Sub arn:${AWS::Partition}:fsx:*:${AWS::AccountId}:association/*
            Condition:
              StringEquals: {"aws:RequestTag/hpcplane:deployment": !Ref AWS::StackName}
          - Sid: TagOnCreate
            Effect: Allow
            Action: elasticfilesystem:TagResource
            Resource: "*"
            Condition:
              StringEquals: {"elasticfilesystem:CreateAction": CreateFileSystem}
          - Sid: ChangeOurs
            Effect: Allow
            Action:
              - elasticfilesystem:CreateMountTarget
              - elasticfilesystem:DeleteFileSystem
              - elasticfilesystem:DeleteMountTarget
              - elasticfilesystem:ModifyMountTargetSecurityGroups
              - elasticfilesystem:TagResource
              - elasticfilesystem:UntagResource
              - fsx:CreateDataRepositoryAssociation
              - fsx:DeleteDataRepositoryAssociation
              - fsx:DeleteFileSystem
              - fsx:TagResource
              - fsx:UntagResource
              - fsx:UpdateDataRepositoryAssociation
              - fsx:UpdateFileSystem
            Resource: "*"
            Condition:
              StringEquals: {"aws:ResourceTag/hpcplane:deployment": !Ref AWS::StackName}
          - Sid: MountAllowed
            Effect: Allow
            Action:
              - elasticfilesystem:CreateMountTarget
              - elasticfilesystem:DeleteMountTarget
              - elasticfilesystem:ModifyMountTargetSecurityGroups
            Resource: "*"
            Condition:
              StringEquals: {"aws:ResourceTag/hpcplane:allow": "true"}
          # EFS makes these calls in our name, on interfaces that carry no tag.
          - Sid: InterfacesOfMountTargets
            Effect: Allow
            Action:
              - ec2:CreateNetworkInterface
              - ec2:DeleteNetworkInterface
              - ec2:ModifyNetworkInterfaceAttribute
            Resource: "*"
          - Sid: GroupsThatFsxAndPcsCheck
            Effect: Allow
            Action: ec2:GetSecurityGroupsForVpc
            Resource: !Sub arn:${AWS::Partition}:ec2:*:*:vpc/*
          # FSx checks that whoever links a bucket may use it. The function itself may not.
          - Sid: LinkedBuckets
            Effect: Allow
            Action: ["s3:Get*", "s3:List*", "s3:PutObject"]
            Resource: !Sub arn:${AWS::Partition}:s3:::*
            Condition:
              ForAnyValue:StringEquals: {"aws:CalledVia": fsx.amazonaws.com}
              StringEquals: {"aws:ResourceAccount": !Ref AWS::AccountId}
          - Sid: KeysOfFileSystems
            Effect: Allow
            Action:
              - kms:Decrypt
              - kms:DescribeKey
              - kms:GenerateDataKey
              - kms:GenerateDataKeyWithoutPlaintext
            Resource: !Sub arn:${AWS::Partition}:kms:*:${AWS::AccountId}:key/*
            Condition:
              StringEquals: {"aws:ResourceTag/hpcplane:allow": "true"}
              StringLike: {"kms:ViaService": ["elasticfilesystem.*.amazonaws.com", "fsx.*.amazonaws.com"]}
          - Sid: GrantKeysToFileSystems
            Effect: Allow
            Action: kms:CreateGrant
            Resource: !Sub arn:${AWS::Partition}:kms:*:${AWS::AccountId}:key/*
            Condition:
              Bool: {"kms:GrantIsForAWSResource": "true"}
              StringEquals: {"aws:ResourceTag/hpcplane:allow": "true"}
              StringLike: {"kms:ViaService": ["elasticfilesystem.*.amazonaws.com", "fsx.*.amazonaws.com"]}

  SchedulerWritePolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: CreateWithOurTag
            Effect: Allow
            Action:
              - batch:CreateComputeEnvironment
              - batch:CreateJobQueue
              - batch:CreateSchedulingPolicy
              - batch:TagResource # Batch has no key that tells tag-on-create from tagging.
              - pcs:CreateCluster
              - pcs:TagResource # Nor has PCS.
            Resource: "*"
            Condition:
              StringEquals: {"aws:RequestTag/hpcplane:deployment": !Ref AWS::StackName}
          - Sid: ChangeOurs
            Effect: Allow
            Action:
              - batch:CreateJobQueue
              - batch:DeleteComputeEnvironment
              - batch:DeleteJobQueue
              - batch:DeleteSchedulingPolicy
              - batch:TagResource
              - batch:UntagResource
              - batch:UpdateComputeEnvironment
              - batch:UpdateJobQueue
              - batch:UpdateSchedulingPolicy
              - pcs:CreateComputeNodeGroup
              - pcs:CreateQueue
              - pcs:DeleteCluster
              - pcs:DeleteComputeNodeGroup
              - pcs:DeleteQueue
              - pcs:TagResource
              - pcs:UntagResource
              - pcs:UpdateCluster
              - pcs:UpdateComputeNodeGroup
              - pcs:UpdateQueue
            Resource: "*"
            Condition:
              StringEquals: {"aws:ResourceTag/hpcplane:deployment": !Ref AWS::StackName}
          # For running_jobs: end. Jobs that others submit carry no tag of ours.
          - Sid: EndJobs
            Effect: Allow
            Action: batch:TerminateJob
            Resource: !Sub arn:${AWS::Partition}:batch:*:${AWS::AccountId}:job/*
          # PCS tries a node group's launch in our name. The function itself may launch nothing.
          - Sid: LaunchesThatPcsTries
            Effect: Allow
            Action: ["ec2:CreateFleet", "ec2:RunInstances"]
            Resource: "*"
            Condition:
              Bool: {"aws:ViaAWSService": "true"}
          - Sid: WhatPcsLooksUp
            Effect: Allow
            Action:
              - ec2:DescribeCapacityBlockStatus
              - ec2:DescribeCapacityBlocks
              - ec2:DescribeImages
              - ec2:DescribeInstanceTypeOfferings
              - ec2:DescribeInstanceTypes
              - ec2:DescribeKeyPairs
            Resource: "*"
          - Sid: SecretThatPcsMakes
            Effect: Allow
            Action:
              - secretsmanager:CreateSecret
              - secretsmanager:RotateSecret
              - secretsmanager:TagResource
            Resource: !Sub arn:${AWS::Partition}:secretsmanager:*:${AWS::AccountId}:secret:pcs!*
          - Sid: CreateDocumentWithOurTag
            Effect: Allow
            Action: ["ssm:AddTagsToResource", "ssm:CreateDocument"]
            Resource: !Sub arn:${AWS::Partition}:ssm:*:${AWS::AccountId}:document/hpcplane-slurm-read-*
            Condition:
              StringEquals: {"aws:RequestTag/hpcplane:deployment": !Ref AWS::StackName}
          - Sid: ChangeOurDocuments
            Effect: Allow
            Action: ["ssm:AddTagsToResource", "ssm:DeleteDocument", "ssm:RemoveTagsFromResource"]
            Resource: !Sub arn:${AWS::Partition}:ssm:*:${AWS::AccountId}:document/hpcplane-slurm-read-*
            Condition:
              StringEquals: {"aws:ResourceTag/hpcplane:deployment": !Ref AWS::StackName}
          - Sid: ShellOnLoginNodes
            Effect: Allow
            Action: ssm:SendCommand
            Resource: !Sub arn:${AWS::Partition}:ssm:*::document/AWS-RunShellScript

  JobReadPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Resource: "*"
            Action:
              - batch:DescribeComputeEnvironments
              - batch:DescribeJobDefinitions
              - batch:DescribeJobQueues
              - batch:DescribeJobs
              - batch:ListJobs

  JobWritePolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: CreateWithOurTag
            Effect: Allow
            Action: ["batch:RegisterJobDefinition", "batch:SubmitJob", "batch:TagResource"]
            Resource:
              - !Sub arn:${AWS::Partition}:batch:*:${AWS::AccountId}:job-definition/hpcplane_*
              - !Sub arn:${AWS::Partition}:batch:*:${AWS::AccountId}:job/*
            Condition:
              StringEquals: {"aws:RequestTag/hpcplane:deployment": !Ref AWS::StackName}
          # Batch checks a submission, and its tags, against the queue too.
          - Sid: UseOurs
            Effect: Allow
            Action:
              - batch:DeregisterJobDefinition
              - batch:SubmitJob
              - batch:TagResource
              - batch:TerminateJob
            Resource: "*"
            Condition:
              StringEquals: {"aws:ResourceTag/hpcplane:deployment": !Ref AWS::StackName}
          - Sid: PassJobRoles
            Effect: Allow
            Action: iam:PassRole
            Resource: !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:role/hpcplane/*
          - Sid: ShellOnLoginNodes
            Effect: Allow
            Action: ssm:SendCommand
            Resource: !Sub arn:${AWS::Partition}:ssm:*::document/AWS-RunShellScript

  IamWritePolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: GrantOnlyUnderTheBoundary
            Effect: Allow
            Action:
              - iam:CreateRole
              - iam:PutRolePermissionsBoundary
              - iam:PutRolePolicy
            Resource: !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:role/hpcplane/*
            Condition:
              StringEquals: {"iam:PermissionsBoundary": !Ref NodeBoundary}
          - !If
            - HasAllowedPolicies
            - Sid: AttachAllowedPolicies
              Effect: Allow
              Action: iam:AttachRolePolicy
              Resource: !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:role/hpcplane/*
              Condition:
                StringEquals: {"iam:PermissionsBoundary": !Ref NodeBoundary}
                ArnEquals: {"iam:PolicyARN": !Split [",", !Ref AllowedPolicies]}
            - !Ref AWS::NoValue
          - Sid: CreateWithOurTag
            Effect: Allow
            Action: ["iam:CreateInstanceProfile", "iam:TagInstanceProfile", "iam:TagRole"]
            Resource:
              - !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:role/hpcplane/*
              - !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:instance-profile/hpcplane/*
            Condition:
              StringEquals: {"aws:RequestTag/hpcplane:deployment": !Ref AWS::StackName}
          - Sid: ChangeOurs
            Effect: Allow
            Action:
              - iam:AddRoleToInstanceProfile
              - iam:DeleteInstanceProfile
              - iam:DeleteRole
              - iam:DeleteRolePolicy
              - iam:DetachRolePolicy
              - iam:RemoveRoleFromInstanceProfile
              - iam:TagInstanceProfile
              - iam:TagRole
              - iam:UntagInstanceProfile
              - iam:UntagRole
              - iam:UpdateAssumeRolePolicy
            Resource:
              - !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:role/hpcplane/*
              - !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:instance-profile/hpcplane/*
            Condition:
              StringEquals: {"aws:ResourceTag/hpcplane:deployment": !Ref AWS::StackName}
          - Sid: FindWhatHoldsARole
            Effect: Allow
            Action: iam:ListInstanceProfilesForRole
            Resource: "*"
          - Sid: PassNodeRoles
            Effect: Allow
            Action: iam:PassRole
            Resource: !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:role/hpcplane/*
          # AWSBatchFullAccess lists a profile beside its role, so Batch may check both.
          - Sid: PassProfiles
            Effect: Allow
            Action: iam:PassRole
            Resource: !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:instance-profile/hpcplane/*
          - !If
            - HasAllowedProfiles
            - Sid: PassAllowedProfiles
              Effect: Allow
              Action: iam:PassRole
              Resource: !Split [",", !Ref AllowedInstanceProfiles]
            - !Ref AWS::NoValue
          - !If
            - HasAllowedProfiles
            - Sid: PassRolesNamedAsAllowedProfiles
              Effect: Allow
              Action: iam:PassRole
              Resource: !Split [",", !Join [":role/", !Split [":instance-profile/", !Ref AllowedInstanceProfiles]]]
              Condition:
                StringEquals: {"iam:PassedToService": [batch.amazonaws.com, ec2.amazonaws.com, ec2.amazonaws.com.cn]}
            - !Ref AWS::NoValue
          - !If
            - HasAllowedRoles
            - Sid: PassAllowedRoles
              Effect: Allow
              Action: iam:PassRole
              Resource: !Split [",", !Ref AllowedInstanceRoles]
              Condition:
                StringEquals: {"iam:PassedToService": [batch.amazonaws.com, ec2.amazonaws.com, ec2.amazonaws.com.cn]}
            - !Ref AWS::NoValue
          - Sid: RolesOfLinksToS3
            Effect: Allow
            Action: ["iam:AttachRolePolicy", "iam:PutRolePolicy"]
            Resource: !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:role/aws-service-role/s3.data-source.lustre.fsx.amazonaws.com/*
          - Sid: FirstUseOfAService
            Effect: Allow
            Action: iam:CreateServiceLinkedRole
            Resource: !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:role/aws-service-role/*
            Condition:
              StringEquals:
                iam:AWSServiceName:
                  - batch.amazonaws.com
                  - elasticfilesystem.amazonaws.com
                  - fsx.amazonaws.com
                  - pcs.amazonaws.com
                  - s3.data-source.lustre.fsx.amazonaws.com
                  - spot.amazonaws.com

  NodeBoundary:
    Type: AWS::IAM::ManagedPolicy
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      ManagedPolicyName: !Sub ${AWS::StackName}-${AWS::Region}-node-boundary
      # No Description: a change to it would replace the policy that every node role names.
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: ContainerAgent
            Effect: Allow
            Action:
              - ec2:DescribeTags
              - ecr:BatchCheckLayerAvailability
              - ecr:BatchGetImage
              - ecr:GetAuthorizationToken
              - ecr:GetDownloadUrlForLayer
              - ecs:DiscoverPollEndpoint
            Resource: "*"
          # Batch names an ECS cluster after its compute environment, whose name has the uid.
          - Sid: JoinOwnEcsClusters
            Effect: Allow
            Action:
              - ecs:DeregisterContainerInstance
              - ecs:RegisterContainerInstance
              - ecs:Submit*
            Resource: !Sub arn:${AWS::Partition}:ecs:*:${AWS::AccountId}:cluster/*-${!aws:PrincipalTag/hpcplane:uid}-*
          - Sid: ServeOwnEcsClusters
            Effect: Allow
            Action: ["ecs:Poll", "ecs:StartTelemetrySession", "ecs:UpdateContainerInstancesState"]
            Resource: "*"
            Condition:
              ArnLike:
                ecs:cluster: !Sub arn:${AWS::Partition}:ecs:*:${AWS::AccountId}:cluster/*-${!aws:PrincipalTag/hpcplane:uid}-*
          - Sid: TagOnJoining
            Effect: Allow
            Action: ecs:TagResource
            Resource: "*"
            Condition:
              StringEquals: {"ecs:CreateAction": RegisterContainerInstance}
          - Sid: ReadOwnEcsTags
            Effect: Allow
            Action: ecs:ListTagsForResource
            Resource:
              - !Sub arn:${AWS::Partition}:ecs:*:${AWS::AccountId}:container-instance/*-${!aws:PrincipalTag/hpcplane:uid}-*
              - !Sub arn:${AWS::Partition}:ecs:*:${AWS::AccountId}:task/*-${!aws:PrincipalTag/hpcplane:uid}-*
          - Sid: JobLogs
            Effect: Allow
            Action: ["logs:CreateLogStream", "logs:PutLogEvents"]
            Resource: !Sub arn:${AWS::Partition}:logs:*:${AWS::AccountId}:log-group:/aws/batch/*
          - Sid: SystemsManagerAgent
            Effect: Allow
            Action:
              - ec2messages:*
              - ssm:DescribeAssociation
              - ssm:DescribeDocument
              - ssm:GetDeployablePatchSnapshotForInstance
              - ssm:GetDocument
              - ssm:GetManifest
              - ssm:ListAssociations
              - ssm:ListInstanceAssociations
              - ssm:PutComplianceItems
              - ssm:PutConfigurePackageResult
              - ssm:PutInventory
              - ssm:UpdateAssociationStatus
              - ssm:UpdateInstanceAssociationStatus
              - ssm:UpdateInstanceInformation
              - ssmmessages:*
            Resource: "*"
          - Sid: NfsClient
            Effect: Allow
            Action:
              - ec2:DescribeAvailabilityZones
              - elasticfilesystem:ClientMount
              - elasticfilesystem:ClientRootAccess
              - elasticfilesystem:ClientWrite
              - elasticfilesystem:DescribeMountTargets
            Resource: "*"
          # The answer holds the cluster's Slurm key. A role has its cluster's tags.
          - Sid: JoinOwnCluster
            Effect: Allow
            Action: pcs:RegisterComputeNodeGroupInstance
            Resource: "*"
            Condition:
              StringEquals: {"aws:ResourceTag/hpcplane:uid": "${aws:PrincipalTag/hpcplane:uid}"}
          # For the narrower session that a Slurm node hands to its users.
          - Sid: AssumeOwnRole
            Effect: Allow
            Action: sts:AssumeRole
            Resource: !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:role/hpcplane/aws-pcs/*-${!aws:PrincipalTag/hpcplane:uid}-*
          - Sid: DirectoryPasswords
            Effect: Allow
            Action: secretsmanager:GetSecretValue
            Resource: !Sub arn:${AWS::Partition}:secretsmanager:*:${AWS::AccountId}:secret:hpcplane/directory/*
            Condition:
              StringEqualsIfExists: {"aws:ResourceTag/hpcplane:cluster": "${aws:PrincipalTag/hpcplane:cluster}"}
          - Sid: Data
            Effect: Allow
            Action:
              - s3:AbortMultipartUpload
              - s3:DeleteObject
              - s3:GetBucketLocation
              - s3:GetObject
              - s3:GetObjectTagging
              - s3:GetObjectVersion
              - s3:ListBucket
              - s3:ListMultipartUploadParts
              - s3:PutObject
              - s3:PutObjectTagging
            Resource: !Sub arn:${AWS::Partition}:s3:::*
          # Batch checks the tags of a submission against the queue too.
          - Sid: SubmitToOwnQueues
            Effect: Allow
            Action: ["batch:SubmitJob", "batch:TagResource"]
            Resource: !Sub arn:${AWS::Partition}:batch:*:${AWS::AccountId}:job-queue/*
            Condition:
              StringEquals: {"aws:ResourceTag/hpcplane:uid": "${aws:PrincipalTag/hpcplane:uid}"}
          # What workflow tools define and submit has no tag of ours.
          - Sid: SteerJobsOfNoOtherCluster
            Effect: Allow
            Action:
              - batch:CancelJob
              - batch:DeregisterJobDefinition
              - batch:RegisterJobDefinition
              - batch:SubmitJob
              - batch:TagResource
              - batch:TerminateJob
            Resource:
              - !Sub arn:${AWS::Partition}:batch:*:${AWS::AccountId}:job-definition/*
              - !Sub arn:${AWS::Partition}:batch:*:${AWS::AccountId}:job/*
            Condition:
              StringEqualsIfExists: {"aws:ResourceTag/hpcplane:uid": "${aws:PrincipalTag/hpcplane:uid}"}
          - Sid: WatchJobs
            Effect: Allow
            Action:
              - batch:DescribeComputeEnvironments
              - batch:DescribeJobDefinitions
              - batch:DescribeJobQueues
              - batch:DescribeJobs
              - batch:ListJobs
              - ec2:DescribeInstances
              - ecs:DescribeContainerInstances
              - ecs:DescribeTasks
            Resource: "*"
          - Sid: ReadJobLogs
            Effect: Allow
            Action: logs:GetLogEvents
            Resource: !Sub arn:${AWS::Partition}:logs:*:${AWS::AccountId}:log-group:/aws/batch/job:*
          - Sid: PassOwnJobRole
            Effect: Allow
            Action: iam:PassRole
            Resource: !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:role/hpcplane/*-${!aws:PrincipalTag/hpcplane:uid}-*
            Condition:
              StringEquals: {"iam:PassedToService": [batch.amazonaws.com, ecs-tasks.amazonaws.com]}
          - !If
            - HasExtraNodeActions
            - Sid: Extra
              Effect: Allow
              Action: !Split [",", !Ref ExtraNodeActions]
              Resource: "*"
            - !Ref AWS::NoValue
          # Or a node could pass off a job, or a definition, as the control plane's.
          - Sid: NeverOurTags
            Effect: Deny
            Action: batch:TagResource
            Resource: "*"
            Condition:
              ForAnyValue:StringLike: {"aws:TagKeys": "hpcplane:*"}
          - Sid: NeverTheControlPlane
            Effect: Deny
            Action: "*"
            Resource:
              - !Sub arn:${AWS::Partition}:cloudformation:${AWS::Region}:*:stack/${AWS::StackName}/*
              - !Sub arn:${AWS::Partition}:dynamodb:${AWS::Region}:*:table/${AWS::StackName}
              - !Sub arn:${AWS::Partition}:dynamodb:${AWS::Region}:*:table/${AWS::StackName}/*
              - !Sub arn:${AWS::Partition}:events:${AWS::Region}:*:event-bus/${AWS::StackName}
              - !Sub arn:${AWS::Partition}:events:${AWS::Region}:*:rule/${AWS::StackName}*
              - !Sub arn:${AWS::Partition}:lambda:${AWS::Region}:*:function:${AWS::StackName}-*
              - !Sub arn:${AWS::Partition}:s3:::hpcplane-${AWS::AccountId}-${AWS::Region}
              - !Sub arn:${AWS::Partition}:s3:::hpcplane-${AWS::AccountId}-${AWS::Region}/*
              - !Sub arn:${AWS::Partition}:sqs:${AWS::Region}:*:${AWS::StackName}-dead-*
              - !Sub arn:${AWS::Partition}:sqs:${AWS::Region}:*:${AWS::StackName}-requests.fifo
              - !Sub arn:${AWS::Partition}:states:${AWS::Region}:*:*:${AWS::StackName}-*

  # ---- Notifications, alarms and the dashboard. docs/how-to/runbooks.md covers each alarm.

  Topic:
    Type: AWS::SNS::Topic

  TopicPolicy:
    Type: AWS::SNS::TopicPolicy
    Properties:
      Topics: [!Ref Topic]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: Alarms
            Effect: Allow
            Principal: {Service: cloudwatch.amazonaws.com}
            Action: sns:Publish
            Resource: !Ref Topic
            Condition:
              StringEquals: {"aws:SourceAccount": !Ref AWS::AccountId}
          - Sid: Events # SNS topic policies take no condition for EventBridge.
            Effect: Allow
            Principal: {Service: events.amazonaws.com}
            Action: sns:Publish
            Resource: !Ref Topic

  NotificationRule:
    Type: AWS::Events::Rule
    Condition: Notify
    Properties:
      Name: !Sub ${AWS::StackName}-notify
      EventBusName: !Ref EventBus
      EventPattern:
        $or:
          - source: [hpcplane]
            detail-type: [{anything-but: [Operation State Change, Job State Change, Cluster Expiry Warning]}]
          - source: [hpcplane]
            detail-type: [Operation State Change]
            detail: {state: [FAILED, REJECTED], dry_run: [false]}
      Targets:
        - Id: topic
          Arn: !Ref Topic
          DeadLetterConfig: {Arn: !GetAtt EventDeadLetterQueue.Arn}

  ExpiryWarningRule:
    Type: AWS::Events::Rule
    Properties:
      Name: !Sub ${AWS::StackName}-expiry-warnings
      EventBusName: !Ref EventBus
      EventPattern:
        source: [hpcplane]
        detail-type: [Cluster Expiry Warning]
      Targets:
        - Id: topic
          Arn: !Ref Topic
          DeadLetterConfig: {Arn: !GetAtt EventDeadLetterQueue.Arn}

  DeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-dead-letters
      AlarmDescription: Intake could not store a request.
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions: [{Name: QueueName, Value: !GetAtt DeadLetterQueue.QueueName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref Topic]

  DeadEventsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-dead-events
      AlarmDescription: An event could not be delivered.
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions: [{Name: QueueName, Value: !GetAtt EventDeadLetterQueue.QueueName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref Topic]

  FailedOperationsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-failed-operations
      AlarmDescription: An operation failed.
      Namespace: hpcplane
      MetricName: OperationsFailed
      Dimensions:
        - {Name: deployment, Value: !Ref AWS::StackName}
        - {Name: service, Value: hpcplane}
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref Topic]

  StalledOperationsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-stalled-operations
      AlarmDescription: An operation is taking too long, or the sweep has stopped.
      Namespace: hpcplane
      MetricName: OldestOperationSeconds
      Dimensions:
        - {Name: deployment, Value: !Ref AWS::StackName}
        - {Name: service, Value: hpcplane}
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 2
      ComparisonOperator: GreaterThanThreshold
      Threshold: !Ref StalledSeconds
      TreatMissingData: breaching
      AlarmActions: [!Ref Topic]

  FailingTimersAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-failing-timers
      AlarmDescription: A clean-up, an expiry or another timer keeps failing.
      Namespace: hpcplane
      MetricName: TimersFailing
      Dimensions:
        - {Name: deployment, Value: !Ref AWS::StackName}
        - {Name: service, Value: hpcplane}
      Statistic: Sum
      Period: 300
      # Timers back off to one try an hour, so one failure holds the alarm for 75 minutes.
      EvaluationPeriods: 15
      DatapointsToAlarm: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref Topic]

  DriftAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-drift
      AlarmDescription: A cluster differs from what was last applied.
      Namespace: hpcplane
      MetricName: DriftedClusters
      Dimensions:
        - {Name: deployment, Value: !Ref AWS::StackName}
        - {Name: service, Value: hpcplane}
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: ignore # Keeps its state between checks.
      AlarmActions: [!Ref Topic]

  IncompleteDriftChecksAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-incomplete-drift-checks
      AlarmDescription: A drift check could not read everything.
      Namespace: hpcplane
      MetricName: IncompleteDriftChecks
      Dimensions:
        - {Name: deployment, Value: !Ref AWS::StackName}
        - {Name: service, Value: hpcplane}
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: ignore # Keeps its state between checks.
      AlarmActions: [!Ref Topic]

  Dashboard:
    Type: AWS::CloudWatch::Dashboard
    Properties:
      # Dashboards are global, and stacks in two Regions may share a name.
      DashboardName: !Sub ${AWS::StackName}-${AWS::Region}
      DashboardBody: !Sub |
        {"widgets": [
          {"type": "alarm", "width": 24, "height": 3, "properties": {"title": "Alarms", "alarms": [
            "${DeadLettersAlarm.Arn}", "${DeadEventsAlarm.Arn}", "${FailedOperationsAlarm.Arn}",
            "${StalledOperationsAlarm.Arn}", "${FailingTimersAlarm.Arn}", "${DriftAlarm.Arn}",
            "${IncompleteDriftChecksAlarm.Arn}"]}},
          {"type": "metric", "width": 8, "properties": {
            "title": "Operations and timers", "region": "${AWS::Region}", "stat": "Sum", "metrics": [
            ["hpcplane", "OperationsSucceeded", "deployment", "${AWS::StackName}", "service", "hpcplane"],
            ["hpcplane", "OperationsFailed", "deployment", "${AWS::StackName}", "service", "hpcplane"],
            ["hpcplane", "RequestsRejected", "deployment", "${AWS::StackName}", "service", "hpcplane"],
            ["hpcplane", "TimersFailing", "deployment", "${AWS::StackName}", "service", "hpcplane"]]}},
          {"type": "metric", "width": 8, "properties": {
            "title": "Oldest operation", "region": "${AWS::Region}", "stat": "Maximum", "metrics": [
            ["hpcplane", "OldestOperationSeconds", "deployment", "${AWS::StackName}", "service", "hpcplane"]]}},
          {"type": "metric", "width": 8, "properties": {
            "title": "Drift checks", "region": "${AWS::Region}", "stat": "Sum", "metrics": [
            ["hpcplane", "DriftedClusters", "deployment", "${AWS::StackName}", "service", "hpcplane"],
            ["hpcplane", "IncompleteDriftChecks", "deployment", "${AWS::StackName}", "service", "hpcplane"]]}},
          {"type": "metric", "width": 12, "properties": {
            "title": "Messages waiting", "region": "${AWS::Region}", "stat": "Maximum", "metrics": [
            ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${RequestQueue.QueueName}"],
            ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${DeadLetterQueue.QueueName}"],
            ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${EventDeadLetterQueue.QueueName}"]]}},
          {"type": "metric", "width": 12, "properties": {
            "title": "Function crashes", "region": "${AWS::Region}", "stat": "Sum", "metrics": [
            ["AWS/Lambda", "Errors", "FunctionName", "${IntakeFunction}"],
            ["AWS/Lambda", "Errors", "FunctionName", "${ForwardFunction}"],
            ["AWS/Lambda", "Errors", "FunctionName", "${BeginFunction}"],
            ["AWS/Lambda", "Errors", "FunctionName", "${StepFunction}"],
            ["AWS/Lambda", "Errors", "FunctionName", "${FinishFunction}"],
            ["AWS/Lambda", "Errors", "FunctionName", "${DriftFunction}"],
            ["AWS/Lambda", "Errors", "FunctionName", "${JobFunction}"],
            ["AWS/Lambda", "Errors", "FunctionName", "${QueryFunction}"],
            ["AWS/Lambda", "Errors", "FunctionName", "${SweepFunction}"],
            ["AWS/Lambda", "Errors", "FunctionName", "${TriggerFunction}"]]}},
          {"type": "log", "width": 24, "properties": {
            "title": "Warnings and errors", "region": "${AWS::Region}",
            "query": "SOURCE '${LogGroup}' | filter level in ['WARNING', 'ERROR'] | fields @timestamp, cluster, idempotency_key, message | sort @timestamp desc | limit 50"}}
        ]}

Outputs:
  QueueUrl:
    Description: Send requests here, with the cluster's name as the message group
    Value: !Ref RequestQueue
  QueueArn:
    Value: !GetAtt RequestQueue.Arn
  DeadLetterQueueUrl:
    Description: Requests that intake could not store
    Value: !Ref DeadLetterQueue
  EventDeadLetterQueueUrl:
    Description: Events that could not be delivered
    Value: !Ref EventDeadLetterQueue
  TableName:
    Value: !Ref Table
  EventBusName:
    Value: !Ref EventBus
  QueryFunctionName:
    Description: Those who may invoke this may read jobs' logs, and list networks and clusters
    Value: !Ref QueryFunction
  LogGroupName:
    Value: !Ref LogGroup
  NodeBoundaryArn:
    Value: !Ref NodeBoundary
  SenderPolicyArn:
    Description: Attach this to whoever may send requests
    Value: !Ref SenderPolicy
  ReaderPolicyArn:
    Description: Attach this to whoever may read clusters, operations, jobs and logs
    Value: !Ref ReaderPolicy
  ReadingRoleArns:
    Description: For account-role.yaml
    Value: !Sub ${BeginRole.Arn},${DriftRole.Arn},${SweepRole.Arn},${QueryRole.Arn}
  StepRoleArn:
    Description: For account-role.yaml
    Value: !GetAtt StepRole.Arn
  JobRoleArn:
    Description: For account-role.yaml
    Value: !GetAtt JobRole.Arn
  TopicArn:
    Description: Subscribe to this for alarms and expiry warnings
    Value: !Ref Topic
