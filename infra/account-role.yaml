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
  AllowedInstanceProfiles:
    Type: String
    Default: ''
    AllowedPattern: ^(arn:[a-z-]+:iam::[0-9]{12}:instance-profile/[^, *]+(,arn:[a-z-]+:iam::[0-9]{12}:instance-profile/[^,
      *]+)*)?$
    Description: The ARNs of existing instance profiles that nodes may use, separated by commas.
  AllowedPolicies:
    Type: String
    Default: ''
    AllowedPattern: ^(arn:[a-z-]+:iam::([0-9]{12}|aws):policy/[^, *]+(,arn:[a-z-]+:iam::([0-9]{12}|aws):policy/[^, *]+)*)?$
    Description: The ARNs of managed policies that may be added to node roles, separated by commas.
  AllowedInstanceRoles:
    Type: String
    Default: ''
    AllowedPattern: ^(arn:[a-z-]+:iam::[0-9]{12}:role/[^, *]+(,arn:[a-z-]+:iam::[0-9]{12}:role/[^, *]+)*)?$
    Description: The ARNs of the roles in allowed or imported instance profiles, where a role's name or path is not its profile's.
  ExtraNodeActions:
    Type: String
    Default: ''
    AllowedPattern: ^((?!iam:)[a-z0-9-]+:[A-Za-z0-9*]+(,(?!iam:)[a-z0-9-]+:[A-Za-z0-9*]+)*)?$
    Description: Further actions that the boundary lets AllowedPolicies give to nodes, separated by commas. None of IAM's.
Conditions:
  HasAllowedPolicies:
    Fn::Not:
    - Fn::Equals:
      - Ref: AllowedPolicies
      - ''
  HasAllowedProfiles:
    Fn::Not:
    - Fn::Equals:
      - Ref: AllowedInstanceProfiles
      - ''
  HasAllowedRoles:
    Fn::Not:
    - Fn::Equals:
      - Ref: AllowedInstanceRoles
      - ''
  HasExtraNodeActions:
    Fn::Not:
    - Fn::Equals:
      - Ref: ExtraNodeActions
      - ''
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
          - ecs:DiscoverPollEndpoint
          Resource: '*'
        - Sid: JoinOwnEcsClusters
          Effect: Allow
          Action:
          - ecs:DeregisterContainerInstance
          - ecs:RegisterContainerInstance
          - ecs:Submit*
          Resource:
            Fn::Sub: arn:${AWS::Partition}:ecs:*:${AWS::AccountId}:cluster/*-${!aws:PrincipalTag/hpcplane:uid}-*
        - Sid: ServeOwnEcsClusters
          Effect: Allow
          Action:
          - ecs:Poll
          - ecs:StartTelemetrySession
          - ecs:UpdateContainerInstancesState
          Resource: '*'
          Condition:
            ArnLike:
              ecs:cluster:
                Fn::Sub: arn:${AWS::Partition}:ecs:*:${AWS::AccountId}:cluster/*-${!aws:PrincipalTag/hpcplane:uid}-*
        - Sid: TagOnJoining
          Effect: Allow
          Action: ecs:TagResource
          Resource: '*'
          Condition:
            StringEquals:
              ecs:CreateAction: RegisterContainerInstance
        - Sid: ReadOwnEcsTags
          Effect: Allow
          Action: ecs:ListTagsForResource
          Resource:
          - Fn::Sub: arn:${AWS::Partition}:ecs:*:${AWS::AccountId}:container-instance/*-${!aws:PrincipalTag/hpcplane:uid}-*
          - Fn::Sub: arn:${AWS::Partition}:ecs:*:${AWS::AccountId}:task/*-${!aws:PrincipalTag/hpcplane:uid}-*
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
        - Sid: JoinOwnCluster
          Effect: Allow
          Action: pcs:RegisterComputeNodeGroupInstance
          Resource: '*'
          Condition:
            StringEquals:
              aws:ResourceTag/hpcplane:uid: ${aws:PrincipalTag/hpcplane:uid}
        - Sid: AssumeOwnRole
          Effect: Allow
          Action: sts:AssumeRole
          Resource:
            Fn::Sub: arn:${AWS::Partition}:iam::${AWS::AccountId}:role/hpcplane/aws-pcs/*-${!aws:PrincipalTag/hpcplane:uid}-*
        - Sid: DirectoryPasswords
          Effect: Allow
          Action: secretsmanager:GetSecretValue
          Resource:
            Fn::Sub: arn:${AWS::Partition}:secretsmanager:*:${AWS::AccountId}:secret:hpcplane/directory/*
          Condition:
            StringEqualsIfExists:
              aws:ResourceTag/hpcplane:cluster: ${aws:PrincipalTag/hpcplane:cluster}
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
          Resource:
            Fn::Sub: arn:${AWS::Partition}:s3:::*
        - Sid: SubmitToOwnQueues
          Effect: Allow
          Action:
          - batch:SubmitJob
          - batch:TagResource
          Resource:
            Fn::Sub: arn:${AWS::Partition}:batch:*:${AWS::AccountId}:job-queue/*
          Condition:
            StringEquals:
              aws:ResourceTag/hpcplane:uid: ${aws:PrincipalTag/hpcplane:uid}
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
          - Fn::Sub: arn:${AWS::Partition}:batch:*:${AWS::AccountId}:job-definition/*
          - Fn::Sub: arn:${AWS::Partition}:batch:*:${AWS::AccountId}:job/*
          Condition:
            StringEqualsIfExists:
              aws:ResourceTag/hpcplane:uid: ${aws:PrincipalTag/hpcplane:uid}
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
          Resource: '*'
        - Sid: ReadJobLogs
          Effect: Allow
          Action: logs:GetLogEvents
          Resource:
            Fn::Sub: arn:${AWS::Partition}:logs:*:${AWS::AccountId}:log-group:/aws/batch/job:*
        - Sid: PassOwnJobRole
          Effect: Allow
          Action: iam:PassRole
          Resource:
            Fn::Sub: arn:${AWS::Partition}:iam::${AWS::AccountId}:role/hpcplane/*-${!aws:PrincipalTag/hpcplane:uid}-*
          Condition:
            StringEquals:
              iam:PassedToService:
              - batch.amazonaws.com
              - ecs-tasks.amazonaws.com
        - Fn::If:
          - HasExtraNodeActions
          - Sid: Extra
            Effect: Allow
            Action:
              Fn::Split:
              - ','
              - Ref: ExtraNodeActions
            Resource: '*'
          - Ref: AWS::NoValue
        - Sid: NeverOurTags
          Effect: Deny
          Action: batch:TagResource
          Resource: '*'
          Condition:
            ForAnyValue:StringLike:
              aws:TagKeys: hpcplane:*
        - Sid: NeverTheControlPlane
          Effect: Deny
          Action: '*'
          Resource:
          - Fn::Sub: arn:${AWS::Partition}:cloudformation:${DeploymentRegion}:*:stack/${Deployment}/*
          - Fn::Sub: arn:${AWS::Partition}:dynamodb:${DeploymentRegion}:*:table/${Deployment}
          - Fn::Sub: arn:${AWS::Partition}:dynamodb:${DeploymentRegion}:*:table/${Deployment}/*
          - Fn::Sub: arn:${AWS::Partition}:events:${DeploymentRegion}:*:event-bus/${Deployment}
          - Fn::Sub: arn:${AWS::Partition}:events:${DeploymentRegion}:*:rule/${Deployment}*
          - Fn::Sub: arn:${AWS::Partition}:lambda:${DeploymentRegion}:*:function:${Deployment}-*
          - Fn::Sub: arn:${AWS::Partition}:s3:::hpcplane-${AWS::AccountId}-${DeploymentRegion}
          - Fn::Sub: arn:${AWS::Partition}:s3:::hpcplane-${AWS::AccountId}-${DeploymentRegion}/*
          - Fn::Sub: arn:${AWS::Partition}:sqs:${DeploymentRegion}:*:${Deployment}-dead-*
          - Fn::Sub: arn:${AWS::Partition}:sqs:${DeploymentRegion}:*:${Deployment}-requests.fifo
          - Fn::Sub: arn:${AWS::Partition}:states:${DeploymentRegion}:*:*:${Deployment}-*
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
          Action:
          - ssm:DescribeDocument
          - ssm:ListTagsForResource
          Resource:
            Fn::Sub: arn:${AWS::Partition}:ssm:*:${AWS::AccountId}:document/hpcplane-slurm-read-*
        - Sid: ImportedLoginNodes
          Effect: Allow
          Action: ssm:SendCommand
          Resource:
            Fn::Sub: arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:instance/*
          Condition:
            'Null':
              ssm:resourceTag/aws:pcs:cluster-id: 'false'
  SlurmReadPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: '2012-10-17'
        Statement:
        - Sid: FixedScript
          Effect: Allow
          Action: ssm:SendCommand
          Resource:
            Fn::Sub: arn:${AWS::Partition}:ssm:*:${AWS::AccountId}:document/hpcplane-slurm-read-*
        - Sid: OurNodes
          Effect: Allow
          Action: ssm:SendCommand
          Resource:
            Fn::Sub: arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:instance/*
          Condition:
            StringEquals:
              ssm:resourceTag/hpcplane:deployment:
                Ref: Deployment
        - Sid: AllowedNodes
          Effect: Allow
          Action: ssm:SendCommand
          Resource:
            Fn::Sub: arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:instance/*
          Condition:
            StringEquals:
              ssm:resourceTag/hpcplane:allow: 'true'
        - Sid: FindNodesAndAnswers
          Effect: Allow
          Action:
          - ec2:DescribeInstances
          - ssm:DescribeInstanceInformation
          - ssm:GetCommandInvocation
          - ssm:ListCommands
          Resource: '*'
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
        - Sid: WhoMayNameADirectoryPassword
          Effect: Allow
          Action: secretsmanager:DescribeSecret
          Resource:
            Fn::Sub: arn:${AWS::Partition}:secretsmanager:*:${AWS::AccountId}:secret:hpcplane/directory/*
        - Sid: DefaultHostManagement
          Effect: Allow
          Action: ssm:GetServiceSetting
          Resource:
            Fn::Sub: arn:${AWS::Partition}:ssm:*:${AWS::AccountId}:servicesetting/ssm/managed-instance/default-ec2-instance-management-role
        - Sid: DefaultImages
          Effect: Allow
          Action: ssm:GetParameter
          Resource:
            Fn::Sub: arn:${AWS::Partition}:ssm:*::parameter/aws/service/*
  QueryPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: '2012-10-17'
        Statement:
        - Sid: FindAndShareUse
          Effect: Allow
          Resource: '*'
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
      - Ref: SlurmReadPolicy
      - Ref: CatalogPolicy
      - Ref: QueryPolicy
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
          - ec2:CreatePlacementGroup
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
          Resource: '*'
          Condition:
            StringEquals:
              aws:ResourceTag/hpcplane:deployment:
                Ref: Deployment
        - Sid: StrangersInOurEndpoints
          Effect: Allow
          Action: ec2:ModifyVpcEndpoint
          Resource:
          - Fn::Sub: arn:${AWS::Partition}:ec2:*:*:route-table/*
          - Fn::Sub: arn:${AWS::Partition}:ec2:*:*:security-group/*
          - Fn::Sub: arn:${AWS::Partition}:ec2:*:*:subnet/*
        - Sid: WhatGuardDutyAdds
          Effect: Allow
          Action:
          - ec2:DeleteSecurityGroup
          - ec2:DeleteVpcEndpoints
          - ec2:ModifyVpcEndpoint
          Resource:
          - Fn::Sub: arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:security-group/*
          - Fn::Sub: arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:vpc-endpoint/*
          Condition:
            StringEquals:
              aws:ResourceTag/GuardDutyManaged: 'true'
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
        - Sid: CreateLustreWithOurTag
          Effect: Allow
          Action:
          - fsx:CreateFileSystem
          - fsx:TagResource
          Resource:
            Fn::Sub: arn:${AWS::Partition}:fsx:*:${AWS::AccountId}:file-system/*
          Condition:
            StringEquals:
              aws:RequestTag/hpcplane:deployment:
                Ref: Deployment
        - Sid: CreateLinkWithOurTag
          Effect: Allow
          Action:
          - fsx:CreateDataRepositoryAssociation
          - fsx:TagResource
          Resource:
            Fn::Sub: arn:${AWS::Partition}:fsx:*:${AWS::AccountId}:association/*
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
          - fsx:CreateDataRepositoryAssociation
          - fsx:DeleteDataRepositoryAssociation
          - fsx:DeleteFileSystem
          - fsx:TagResource
          - fsx:UntagResource
          - fsx:UpdateDataRepositoryAssociation
          - fsx:UpdateFileSystem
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
          - ec2:ModifyNetworkInterfaceAttribute
          Resource: '*'
        - Sid: GroupsThatFsxAndPcsCheck
          Effect: Allow
          Action: ec2:GetSecurityGroupsForVpc
          Resource:
            Fn::Sub: arn:${AWS::Partition}:ec2:*:*:vpc/*
        - Sid: LinkedBuckets
          Effect: Allow
          Action:
          - s3:Get*
          - s3:List*
          - s3:PutObject
          Resource:
            Fn::Sub: arn:${AWS::Partition}:s3:::*
          Condition:
            ForAnyValue:StringEquals:
              aws:CalledVia: fsx.amazonaws.com
            StringEquals:
              aws:ResourceAccount:
                Ref: AWS::AccountId
        - Sid: KeysOfFileSystems
          Effect: Allow
          Action:
          - kms:Decrypt
          - kms:DescribeKey
          - kms:GenerateDataKey
          - kms:GenerateDataKeyWithoutPlaintext
          Resource:
            Fn::Sub: arn:${AWS::Partition}:kms:*:${AWS::AccountId}:key/*
          Condition:
            StringEquals:
              aws:ResourceTag/hpcplane:allow: 'true'
            StringLike:
              kms:ViaService:
              - elasticfilesystem.*.amazonaws.com
              - fsx.*.amazonaws.com
        - Sid: GrantKeysToFileSystems
          Effect: Allow
          Action: kms:CreateGrant
          Resource:
            Fn::Sub: arn:${AWS::Partition}:kms:*:${AWS::AccountId}:key/*
          Condition:
            Bool:
              kms:GrantIsForAWSResource: 'true'
            StringEquals:
              aws:ResourceTag/hpcplane:allow: 'true'
            StringLike:
              kms:ViaService:
              - elasticfilesystem.*.amazonaws.com
              - fsx.*.amazonaws.com
  SchedulerWritePolicy:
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
          - pcs:CreateCluster
          - pcs:TagResource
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
        - Sid: LaunchesThatPcsTries
          Effect: Allow
          Action:
          - ec2:CreateFleet
          - ec2:RunInstances
          Resource: '*'
          Condition:
            Bool:
              aws:ViaAWSService: 'true'
        - Sid: WhatPcsLooksUp
          Effect: Allow
          Action:
          - ec2:DescribeCapacityBlockStatus
          - ec2:DescribeCapacityBlocks
          - ec2:DescribeImages
          - ec2:DescribeInstanceTypeOfferings
          - ec2:DescribeInstanceTypes
          - ec2:DescribeKeyPairs
          Resource: '*'
        - Sid: SecretThatPcsMakes
          Effect: Allow
          Action:
          - secretsmanager:CreateSecret
          - secretsmanager:RotateSecret
          - secretsmanager:TagResource
          Resource:
            Fn::Sub: arn:${AWS::Partition}:secretsmanager:*:${AWS::AccountId}:secret:pcs!*
        - Sid: CreateDocumentWithOurTag
          Effect: Allow
          Action:
          - ssm:AddTagsToResource
          - ssm:CreateDocument
          Resource:
            Fn::Sub: arn:${AWS::Partition}:ssm:*:${AWS::AccountId}:document/hpcplane-slurm-read-*
          Condition:
            StringEquals:
              aws:RequestTag/hpcplane:deployment:
                Ref: Deployment
        - Sid: ChangeOurDocuments
          Effect: Allow
          Action:
          - ssm:AddTagsToResource
          - ssm:DeleteDocument
          - ssm:RemoveTagsFromResource
          Resource:
            Fn::Sub: arn:${AWS::Partition}:ssm:*:${AWS::AccountId}:document/hpcplane-slurm-read-*
          Condition:
            StringEquals:
              aws:ResourceTag/hpcplane:deployment:
                Ref: Deployment
        - Sid: ShellOnLoginNodes
          Effect: Allow
          Action: ssm:SendCommand
          Resource:
            Fn::Sub: arn:${AWS::Partition}:ssm:*::document/AWS-RunShellScript
  IamWritePolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: '2012-10-17'
        Statement:
        - Sid: GrantOnlyUnderTheBoundary
          Effect: Allow
          Action:
          - iam:CreateRole
          - iam:PutRolePermissionsBoundary
          - iam:PutRolePolicy
          Resource:
            Fn::Sub: arn:${AWS::Partition}:iam::${AWS::AccountId}:role/hpcplane/*
          Condition:
            StringEquals:
              iam:PermissionsBoundary:
                Ref: NodeBoundary
        - Fn::If:
          - HasAllowedPolicies
          - Sid: AttachAllowedPolicies
            Effect: Allow
            Action: iam:AttachRolePolicy
            Resource:
              Fn::Sub: arn:${AWS::Partition}:iam::${AWS::AccountId}:role/hpcplane/*
            Condition:
              StringEquals:
                iam:PermissionsBoundary:
                  Ref: NodeBoundary
              ArnEquals:
                iam:PolicyARN:
                  Fn::Split:
                  - ','
                  - Ref: AllowedPolicies
          - Ref: AWS::NoValue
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
        - Sid: PassProfiles
          Effect: Allow
          Action: iam:PassRole
          Resource:
            Fn::Sub: arn:${AWS::Partition}:iam::${AWS::AccountId}:instance-profile/hpcplane/*
        - Fn::If:
          - HasAllowedProfiles
          - Sid: PassAllowedProfiles
            Effect: Allow
            Action: iam:PassRole
            Resource:
              Fn::Split:
              - ','
              - Ref: AllowedInstanceProfiles
          - Ref: AWS::NoValue
        - Fn::If:
          - HasAllowedProfiles
          - Sid: PassRolesNamedAsAllowedProfiles
            Effect: Allow
            Action: iam:PassRole
            Resource:
              Fn::Split:
              - ','
              - Fn::Join:
                - :role/
                - Fn::Split:
                  - :instance-profile/
                  - Ref: AllowedInstanceProfiles
            Condition:
              StringEquals:
                iam:PassedToService:
                - batch.amazonaws.com
                - ec2.amazonaws.com
                - ec2.amazonaws.com.cn
          - Ref: AWS::NoValue
        - Fn::If:
          - HasAllowedRoles
          - Sid: PassAllowedRoles
            Effect: Allow
            Action: iam:PassRole
            Resource:
              Fn::Split:
              - ','
              - Ref: AllowedInstanceRoles
            Condition:
              StringEquals:
                iam:PassedToService:
                - batch.amazonaws.com
                - ec2.amazonaws.com
                - ec2.amazonaws.com.cn
          - Ref: AWS::NoValue
        - Sid: RolesOfLinksToS3
          Effect: Allow
          Action:
          - iam:AttachRolePolicy
          - iam:PutRolePolicy
          Resource:
            Fn::Sub: arn:${AWS::Partition}:iam::${AWS::AccountId}:role/aws-service-role/s3.data-source.lustre.fsx.amazonaws.com/*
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
              - fsx.amazonaws.com
              - pcs.amazonaws.com
              - s3.data-source.lustre.fsx.amazonaws.com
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
      - Ref: SlurmReadPolicy
      - Ref: Ec2WritePolicy
      - Ref: StorageWritePolicy
      - Ref: SchedulerWritePolicy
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
        - Sid: ShellOnLoginNodes
          Effect: Allow
          Action: ssm:SendCommand
          Resource:
            Fn::Sub: arn:${AWS::Partition}:ssm:*::document/AWS-RunShellScript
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
      - Ref: SlurmReadPolicy
      - Ref: JobWritePolicy
