# Made from template.yaml by `python infra/generate.py`. Do not edit.
AWSTemplateFormatVersion: '2010-09-09'
Description: The roles through which a deployment of hpcplane makes clusters here
Parameters:
  Deployment:
    Type: String
    AllowedPattern: '[A-Za-z][A-Za-z0-9-]{0,39}'
    Description: The name of hpcplane's stack.
  DeploymentRegion:
    Type: String
    AllowedPattern: '[a-z0-9-]+'
    Description: The Region of that stack.
  ReadingRoleArns:
    Type: CommaDelimitedList
    AllowedPattern: arn:[a-z-]+:iam::[0-9]{12}:role/.+
    Description: That stack's output of this name.
  StepRoleArn:
    Type: String
    AllowedPattern: arn:[a-z-]+:iam::[0-9]{12}:role/.+
    Description: That stack's output of this name.
  JobRoleArn:
    Type: String
    AllowedPattern: arn:[a-z-]+:iam::[0-9]{12}:role/.+
    Description: That stack's output of this name.
Resources:
  NodeBoundary:
    Type: AWS::IAM::ManagedPolicy
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      ManagedPolicyName:
        Fn::Sub: ${Deployment}-${DeploymentRegion}-node-boundary
      PolicyDocument:
        Version: '2012-10-17'
        Statement:
        - Sid: ContainerAgent
          Effect: Allow
          Action:
          - ec2:DescribeTags
          - ecr:BatchCheckLayerAvailability
          - ecr:BatchGetImage
          - ecr:GetAuthorizationToken
          - ecr:GetDownloadUrlForLayer
          - ecs:DeregisterContainerInstance
          - ecs:DiscoverPollEndpoint
          - ecs:ListTagsForResource
          - ecs:Poll
          - ecs:RegisterContainerInstance
          - ecs:StartTelemetrySession
          - ecs:Submit*
          - ecs:TagResource
          - ecs:UpdateContainerInstancesState
          Resource: '*'
        - Sid: JobLogs
          Effect: Allow
          Action:
          - logs:CreateLogStream
          - logs:PutLogEvents
          Resource:
            Fn::Sub: arn:${AWS::Partition}:logs:*:${AWS::AccountId}:log-group:/aws/batch/*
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
          Resource: '*'
        - Sid: NfsClient
          Effect: Allow
          Action:
          - ec2:DescribeAvailabilityZones
          - elasticfilesystem:ClientMount
          - elasticfilesystem:ClientRootAccess
          - elasticfilesystem:ClientWrite
          - elasticfilesystem:DescribeMountTargets
          Resource: '*'
  CloudReadPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: '2012-10-17'
        Statement:
        - Effect: Allow
          Resource: '*'
          Action:
          - batch:DescribeComputeEnvironments
          - batch:DescribeJobQueues
          - batch:DescribeSchedulingPolicies
          - batch:ListJobs
          - batch:ListSchedulingPolicies
          - ec2:DescribeAddresses
          - ec2:DescribeInternetGateways
          - ec2:DescribeLaunchTemplateVersions
          - ec2:DescribeLaunchTemplates
          - ec2:DescribeNatGateways
          - ec2:DescribeNetworkInterfaceAttribute
          - ec2:DescribeRouteTables
          - ec2:DescribeSecurityGroups
          - ec2:DescribeSubnets
          - ec2:DescribeVpcAttribute
          - ec2:DescribeVpcEndpoints
          - ec2:DescribeVpcs
          - ecs:DescribeClusters
          - elasticfilesystem:DescribeFileSystems
          - elasticfilesystem:DescribeMountTargetSecurityGroups
          - elasticfilesystem:DescribeMountTargets
          - iam:GetInstanceProfile
          - iam:GetRole
          - iam:GetRolePolicy
          - iam:ListAttachedRolePolicies
          - iam:ListInstanceProfiles
          - iam:ListRolePolicies
          - iam:ListRoles
  CatalogPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: '2012-10-17'
        Statement:
        - Effect: Allow
          Resource: '*'
          Action:
          - ec2:DescribeAvailabilityZones
          - ec2:DescribeInstanceTypeOfferings
          - ec2:DescribeInstanceTypes
          - servicequotas:GetServiceQuota
          - servicequotas:ListServiceQuotas
  QueryReadPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: '2012-10-17'
        Statement:
        - Effect: Allow
          Action: batch:DescribeJobs
          Resource: '*'
        - Effect: Allow
          Action: logs:GetLogEvents
          Resource:
            Fn::Sub: arn:${AWS::Partition}:logs:*:${AWS::AccountId}:log-group:/aws/batch/job:log-stream:hpcplane_*
  ReadRole:
    Type: AWS::IAM::Role
    Properties:
      RoleName:
        Fn::Sub: ${Deployment}-${DeploymentRegion}-read
      AssumeRolePolicyDocument:
        Version: '2012-10-17'
        Statement:
        - Effect: Allow
          Principal:
            AWS:
              Ref: ReadingRoleArns
          Action: sts:AssumeRole
      ManagedPolicyArns:
      - Ref: CloudReadPolicy
      - Ref: CatalogPolicy
      - Ref: QueryReadPolicy
  Ec2WritePolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: '2012-10-17'
        Statement:
        - Sid: CreateWithOurTag
          Effect: Allow
          Action:
          - ec2:AllocateAddress
          - ec2:CreateInternetGateway
          - ec2:CreateLaunchTemplate
          - ec2:CreateNatGateway
          - ec2:CreateRouteTable
          - ec2:CreateSecurityGroup
          - ec2:CreateSubnet
          - ec2:CreateVpc
          - ec2:CreateVpcEndpoint
          Resource: '*'
          Condition:
            StringEquals:
              aws:RequestTag/hpcplane:deployment:
                Ref: Deployment
        - Sid: CreateGroupsInUsersNetworks
          Effect: Allow
          Action: ec2:CreateSecurityGroup
          Resource:
            Fn::Sub: arn:${AWS::Partition}:ec2:*:*:vpc/*
        - Sid: TagOnCreate
          Effect: Allow
          Action: ec2:CreateTags
          Resource: '*'
          Condition:
            'Null':
              ec2:CreateAction: 'false'
        - Sid: TagForImport
          Effect: Allow
          Action: ec2:CreateTags
          Resource: '*'
          Condition:
            StringEquals:
              aws:ResourceTag/hpcplane:allow: 'true'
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
          Resource: '*'
          Condition:
            StringEquals:
              aws:ResourceTag/hpcplane:deployment:
                Ref: Deployment
        - Sid: PrivateDnsOfEndpoints
          Effect: Allow
          Action: route53:AssociateVPCWithHostedZone
          Resource: '*'
  StorageWritePolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: '2012-10-17'
        Statement:
        - Sid: CreateWithOurTag
          Effect: Allow
          Action: elasticfilesystem:CreateFileSystem
          Resource: '*'
          Condition:
            StringEquals:
              aws:RequestTag/hpcplane:deployment:
                Ref: Deployment
        - Sid: TagOnCreate
          Effect: Allow
          Action: elasticfilesystem:TagResource
          Resource: '*'
          Condition:
            StringEquals:
              elasticfilesystem:CreateAction: CreateFileSystem
        - Sid: ChangeOurs
          Effect: Allow
          Action:
          - elasticfilesystem:CreateMountTarget
          - elasticfilesystem:DeleteFileSystem
          - elasticfilesystem:DeleteMountTarget
          - elasticfilesystem:ModifyMountTargetSecurityGroups
          - elasticfilesystem:TagResource
          - elasticfilesystem:UntagResource
          Resource: '*'
          Condition:
            StringEquals:
              aws:ResourceTag/hpcplane:deployment:
                Ref: Deployment
        - Sid: MountAllowed
          Effect: Allow
          Action:
          - elasticfilesystem:CreateMountTarget
          - elasticfilesystem:DeleteMountTarget
          - elasticfilesystem:ModifyMountTargetSecurityGroups
          Resource: '*'
          Condition:
            StringEquals:
              aws:ResourceTag/hpcplane:allow: 'true'
        - Sid: InterfacesOfMountTargets
          Effect: Allow
          Action:
          - ec2:CreateNetworkInterface
          - ec2:DeleteNetworkInterface
          - ec2:DescribeNetworkInterfaces
          - ec2:ModifyNetworkInterfaceAttribute
          Resource: '*'
  BatchWritePolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: '2012-10-17'
        Statement:
        - Sid: CreateWithOurTag
          Effect: Allow
          Action:
          - batch:CreateComputeEnvironment
          - batch:CreateJobQueue
          - batch:CreateSchedulingPolicy
          - batch:TagResource
          Resource: '*'
          Condition:
            StringEquals:
              aws:RequestTag/hpcplane:deployment:
                Ref: Deployment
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
          Resource: '*'
          Condition:
            StringEquals:
              aws:ResourceTag/hpcplane:deployment:
                Ref: Deployment
        - Sid: EndJobs
          Effect: Allow
          Action: batch:TerminateJob
          Resource:
            Fn::Sub: arn:${AWS::Partition}:batch:*:${AWS::AccountId}:job/*
  IamWritePolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: '2012-10-17'
        Statement:
        - Sid: GrantOnlyUnderTheBoundary
          Effect: Allow
          Action:
          - iam:AttachRolePolicy
          - iam:CreateRole
          - iam:PutRolePermissionsBoundary
          - iam:PutRolePolicy
          Resource:
            Fn::Sub: arn:${AWS::Partition}:iam::${AWS::AccountId}:role/hpcplane/*
          Condition:
            StringEquals:
              iam:PermissionsBoundary:
                Ref: NodeBoundary
        - Sid: CreateWithOurTag
          Effect: Allow
          Action:
          - iam:CreateInstanceProfile
          - iam:TagInstanceProfile
          - iam:TagRole
          Resource:
          - Fn::Sub: arn:${AWS::Partition}:iam::${AWS::AccountId}:role/hpcplane/*
          - Fn::Sub: arn:${AWS::Partition}:iam::${AWS::AccountId}:instance-profile/hpcplane/*
          Condition:
            StringEquals:
              aws:RequestTag/hpcplane:deployment:
                Ref: Deployment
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
          - Fn::Sub: arn:${AWS::Partition}:iam::${AWS::AccountId}:role/hpcplane/*
          - Fn::Sub: arn:${AWS::Partition}:iam::${AWS::AccountId}:instance-profile/hpcplane/*
          Condition:
            StringEquals:
              aws:ResourceTag/hpcplane:deployment:
                Ref: Deployment
        - Sid: FindWhatHoldsARole
          Effect: Allow
          Action: iam:ListInstanceProfilesForRole
          Resource: '*'
        - Sid: PassNodeRoles
          Effect: Allow
          Action: iam:PassRole
          Resource:
            Fn::Sub: arn:${AWS::Partition}:iam::${AWS::AccountId}:role/hpcplane/*
        - Sid: FirstUseOfAService
          Effect: Allow
          Action: iam:CreateServiceLinkedRole
          Resource:
            Fn::Sub: arn:${AWS::Partition}:iam::${AWS::AccountId}:role/aws-service-role/*
          Condition:
            StringEquals:
              iam:AWSServiceName:
              - batch.amazonaws.com
              - elasticfilesystem.amazonaws.com
              - spot.amazonaws.com
  WriteRole:
    Type: AWS::IAM::Role
    Properties:
      RoleName:
        Fn::Sub: ${Deployment}-${DeploymentRegion}-write
      AssumeRolePolicyDocument:
        Version: '2012-10-17'
        Statement:
        - Effect: Allow
          Principal:
            AWS:
              Ref: StepRoleArn
          Action: sts:AssumeRole
      ManagedPolicyArns:
      - Ref: CloudReadPolicy
      - Ref: Ec2WritePolicy
      - Ref: StorageWritePolicy
      - Ref: BatchWritePolicy
      - Ref: IamWritePolicy
  JobReadPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: '2012-10-17'
        Statement:
        - Effect: Allow
          Resource: '*'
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
        Version: '2012-10-17'
        Statement:
        - Sid: CreateWithOurTag
          Effect: Allow
          Action:
          - batch:RegisterJobDefinition
          - batch:SubmitJob
          - batch:TagResource
          Resource:
          - Fn::Sub: arn:${AWS::Partition}:batch:*:${AWS::AccountId}:job-definition/hpcplane_*
          - Fn::Sub: arn:${AWS::Partition}:batch:*:${AWS::AccountId}:job/*
          Condition:
            StringEquals:
              aws:RequestTag/hpcplane:deployment:
                Ref: Deployment
        - Sid: UseOurs
          Effect: Allow
          Action:
          - batch:DeregisterJobDefinition
          - batch:SubmitJob
          - batch:TagResource
          - batch:TerminateJob
          Resource: '*'
          Condition:
            StringEquals:
              aws:ResourceTag/hpcplane:deployment:
                Ref: Deployment
        - Sid: PassJobRoles
          Effect: Allow
          Action: iam:PassRole
          Resource:
            Fn::Sub: arn:${AWS::Partition}:iam::${AWS::AccountId}:role/hpcplane/*
  JobsRole:
    Type: AWS::IAM::Role
    Properties:
      RoleName:
        Fn::Sub: ${Deployment}-${DeploymentRegion}-jobs
      AssumeRolePolicyDocument:
        Version: '2012-10-17'
        Statement:
        - Effect: Allow
          Principal:
            AWS:
              Ref: JobRoleArn
          Action: sts:AssumeRole
      ManagedPolicyArns:
      - Ref: JobReadPolicy
      - Ref: JobWritePolicy
