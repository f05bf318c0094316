# sprag on AWS. `sprag deploy` fills in the parameters from the deployment file.
AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: sprag, a serverless orchestrator for coding agents

Parameters:
  Name:
    Type: String
    Default: sprag
    AllowedPattern: "[a-z][a-z0-9-]{0,23}"
  Architecture:
    Type: String
    Default: arm64
    AllowedValues: [arm64, x86_64]
  MemoryMb:
    Description: Lambda gives processor time in proportion to memory.
    Type: Number
    Default: 512
    MinValue: 128
    MaxValue: 10240
  PollConcurrency:
    Description: Open polls can use this much of the account's concurrency. 0 sets no ceiling.
    Type: Number
    Default: 100
    MinValue: 0
  RequestsPerSecond:
    Description: For each route.
    Type: Number
    Default: 200
    MinValue: 1
  LogDays:
    Type: Number
    Default: 30
  AlarmEmail:
    Type: String
    Default: ""
  EksCluster:
    Description: Empty for a cluster that is reached by a kubeconfig.
    Type: String
    Default: ""
  KubernetesGroup:
    Description: The group that sprag's Kubernetes role is bound to.
    Type: String
    Default: "sprag:sprag"
  Subnets:
    Description: Comma-separated. Empty for no VPC.
    Type: String
    Default: ""
  SecurityGroups:
    Type: String
    Default: ""

Conditions:
  CapsPolls: { "Fn::Not": [{ "Fn::Equals": [{ Ref: PollConcurrency }, "0"] }] }
  HasEmail: { "Fn::Not": [{ "Fn::Equals": [{ Ref: AlarmEmail }, ""] }] }
  OnEks: { "Fn::Not": [{ "Fn::Equals": [{ Ref: EksCluster }, ""] }] }
  InVpc:
    Fn::And:
      - { "Fn::Not": [{ "Fn::Equals": [{ Ref: Subnets }, ""] }] }
      - { "Fn::Not": [{ "Fn::Equals": [{ Ref: SecurityGroups }, ""] }] }

Globals:
  Function:
    Runtime: provided.al2023
    Handler: bootstrap
    Architectures: [{ Ref: Architecture }]
    MemorySize: { Ref: MemoryMb }
    Layers: [{ Ref: Settings }]
    LoggingConfig: { LogGroup: { Ref: Logs } }
    VpcConfig:
      Fn::If:
        - InVpc
        - SubnetIds: { "Fn::Split": [",", { Ref: Subnets }] }
          SecurityGroupIds: { "Fn::Split": [",", { Ref: SecurityGroups }] }
        - Ref: AWS::NoValue
    Environment:
      Variables:
        SPRAG_SETTINGS: /opt/settings.json
        SPRAG_TABLE: { Ref: Table }
        SPRAG_QUEUE_URL: { Ref: Queue }
        SPRAG_VAULT: { "Fn::Sub": "sprag/${Name}/" }
        SPRAG_URL: { "Fn::GetAtt": [Api, ApiEndpoint] }
        SPRAG_LIVE_URL: { "Fn::Sub": "${Sockets.ApiEndpoint}/live" }

Resources:
  # ---- State

  Table:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      PointInTimeRecoverySpecification: { PointInTimeRecoveryEnabled: true }
      KeySchema: [{ AttributeName: pk, KeyType: HASH }, { AttributeName: sk, KeyType: RANGE }]
      AttributeDefinitions:
        - { AttributeName: pk, AttributeType: "S" }
        - { AttributeName: sk, AttributeType: "S" }
        - { AttributeName: shard, AttributeType: "S" }
        - { AttributeName: due_at, AttributeType: "N" }
        - { AttributeName: started, AttributeType: "S" }
        - { AttributeName: waiting, AttributeType: "S" }
      GlobalSecondaryIndexes:
        - IndexName: due
          KeySchema: [{ AttributeName: shard, KeyType: HASH }, { AttributeName: due_at, KeyType: RANGE }]
          Projection: { ProjectionType: KEYS_ONLY }
        - IndexName: started
          KeySchema: [{ AttributeName: shard, KeyType: HASH }, { AttributeName: started, KeyType: RANGE }]
          Projection: { ProjectionType: INCLUDE, NonKeyAttributes: [workflow, status] }
        - IndexName: waiting
          KeySchema: [{ AttributeName: shard, KeyType: HASH }, { AttributeName: waiting, KeyType: RANGE }]
          Projection: { ProjectionType: KEYS_ONLY }
        - IndexName: ids
          KeySchema: [{ AttributeName: shard, KeyType: HASH }, { AttributeName: pk, KeyType: RANGE }]
          Projection: { ProjectionType: KEYS_ONLY }

  # Messages only make due work prompt. The schedule finds whatever they miss.
  Queue:
    Type: AWS::SQS::Queue
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      VisibilityTimeout: 330
      MessageRetentionPeriod: 3600
      RedrivePolicy: { deadLetterTargetArn: { "Fn::GetAtt": [DeadLetters, Arn] }, maxReceiveCount: 3 }
  DeadLetters:
    Type: AWS::SQS::Queue
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties: { MessageRetentionPeriod: 1209600 }

  SigningKey:
    Type: AWS::SecretsManager::Secret
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      Name: { "Fn::Sub": "sprag/${Name}/SPRAG_SIGNING_KEY" }
      Description: Signs sandboxes' tokens. One key to a line, newest first.
      GenerateSecretString: { PasswordLength: 48, ExcludePunctuation: true }

  AdminToken:
    Type: AWS::SecretsManager::Secret
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      Name: { "Fn::Sub": "sprag/${Name}/SPRAG_TOKEN" }
      Description: The first admin token.
      GenerateSecretString: { PasswordLength: 48, ExcludePunctuation: true }

  # The deployment file, as a layer because a function's environment holds only 4 KB.
  Settings:
    Type: AWS::Serverless::LayerVersion
    Properties: { ContentUri: ../target/settings, RetentionPolicy: Delete }

  Logs:
    Type: AWS::Logs::LogGroup
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      LogGroupName: { "Fn::Sub": "/sprag/${Name}" }
      RetentionInDays: { Ref: LogDays }

  # ---- Rights. Each function's role lists those that it needs.

  MayRun:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: ["logs:CreateLogStream", "logs:PutLogEvents"]
            Resource: { "Fn::GetAtt": [Logs, Arn] }
          - Fn::If:
              - InVpc
              - Effect: Allow
                Action:
                  - ec2:AssignPrivateIpAddresses
                  - ec2:CreateNetworkInterface
                  - ec2:DeleteNetworkInterface
                  - ec2:DescribeNetworkInterfaces
                  - ec2:DescribeSubnets
                  - ec2:UnassignPrivateIpAddresses
                Resource: "*"
              - Ref: AWS::NoValue

  MayReadTable:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: ["dynamodb:GetItem", "dynamodb:Query"]
            Resource: { "Fn::GetAtt": [Table, Arn] }
          - Effect: Allow
            Action: ["dynamodb:Query"]
            Resource: { "Fn::Sub": "${Table.Arn}/index/*" }

  MayWriteTable:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: ["dynamodb:PutItem", "dynamodb:DeleteItem"]
            Resource: { "Fn::GetAtt": [Table, Arn] }

  MaySetAlarms:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: ["sqs:SendMessage"]
            Resource: { "Fn::GetAtt": [Queue, Arn] }

  MayTakeAlarms:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: ["sqs:ReceiveMessage", "sqs:DeleteMessage", "sqs:GetQueueAttributes"]
            Resource: { "Fn::GetAtt": [Queue, Arn] }

  MayTellWatchers:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: ["execute-api:ManageConnections"]
            Resource: { "Fn::Sub": "arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${Sockets}/live/*" }

  MaySign:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: ["secretsmanager:GetSecretValue"]
            Resource: { Ref: SigningKey }

  MayKnowAdmin:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: ["secretsmanager:GetSecretValue"]
            Resource: { Ref: AdminToken }

  MayUseCluster:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: ["secretsmanager:GetSecretValue"]
            Resource: { "Fn::Sub": "arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:sprag/${Name}/SPRAG_KUBECONFIG-*" }

  MayBeTheApp:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: ["secretsmanager:GetSecretValue"]
            Resource: { "Fn::Sub": "arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:sprag/${Name}/SPRAG_GITHUB_KEY-*" }

  MayCheckWebhooks:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: ["secretsmanager:GetSecretValue"]
            Resource: { "Fn::Sub": "arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:sprag/${Name}/SPRAG_GITHUB_WEBHOOK_SECRET-*" }

  MaySendSecrets:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: ["secretsmanager:GetSecretValue"]
            Resource: { "Fn::Sub": "arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:sprag/${Name}/SPRAG_SECRET_*" }

  # ---- start

  Start:
    Type: AWS::Serverless::Function
    Properties:
      FunctionName: { "Fn::Sub": "${Name}-start" }
      CodeUri: ../target/lambda/start/bootstrap.zip
      Role: { "Fn::GetAtt": [StartRole, Arn] }
      Timeout: 29
  StartRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{ Effect: Allow, Action: "sts:AssumeRole", Principal: { Service: lambda.amazonaws.com } }]
      ManagedPolicyArns:
        - Ref: MayRun
        - Ref: MayReadTable
        - Ref: MayWriteTable
        - Ref: MaySetAlarms
        - Ref: MayTellWatchers
        - Ref: MaySign
        - Ref: MayUseCluster
        - Ref: MayKnowAdmin
  StartAccess:
    Type: AWS::EKS::AccessEntry
    Condition: OnEks
    Properties:
      ClusterName: { Ref: EksCluster }
      PrincipalArn: { "Fn::GetAtt": [StartRole, Arn] }
      KubernetesGroups: [{ Ref: KubernetesGroup }]
  StartIntegration:
    Type: AWS::ApiGatewayV2::Integration
    Properties:
      ApiId: { Ref: Api }
      IntegrationType: AWS_PROXY
      IntegrationUri: { "Fn::GetAtt": [Start, Arn] }
      PayloadFormatVersion: "2.0"
  StartPermission:
    Type: AWS::Lambda::Permission
    Properties:
      Action: lambda:InvokeFunction
      FunctionName: { Ref: Start }
      Principal: apigateway.amazonaws.com
      SourceArn: { "Fn::Sub": "arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${Api}/*" }

  # ---- pick

  Pick:
    Type: AWS::Serverless::Function
    Properties:
      FunctionName: { "Fn::Sub": "${Name}-pick" }
      CodeUri: ../target/lambda/pick/bootstrap.zip
      Role: { "Fn::GetAtt": [PickRole, Arn] }
      Timeout: 29
  PickRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{ Effect: Allow, Action: "sts:AssumeRole", Principal: { Service: lambda.amazonaws.com } }]
      ManagedPolicyArns:
        - Ref: MayRun
        - Ref: MayReadTable
        - Ref: MayWriteTable
        - Ref: MaySetAlarms
        - Ref: MayTellWatchers
        - Ref: MaySign
        - Ref: MayUseCluster
  PickAccess:
    Type: AWS::EKS::AccessEntry
    Condition: OnEks
    Properties:
      ClusterName: { Ref: EksCluster }
      PrincipalArn: { "Fn::GetAtt": [PickRole, Arn] }
      KubernetesGroups: [{ Ref: KubernetesGroup }]
  PickIntegration:
    Type: AWS::ApiGatewayV2::Integration
    Properties:
      ApiId: { Ref: Api }
      IntegrationType: AWS_PROXY
      IntegrationUri: { "Fn::GetAtt": [Pick, Arn] }
      PayloadFormatVersion: "2.0"
  PickPermission:
    Type: AWS::Lambda::Permission
    Properties:
      Action: lambda:InvokeFunction
      FunctionName: { Ref: Pick }
      Principal: apigateway.amazonaws.com
      SourceArn: { "Fn::Sub": "arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${Api}/*" }

  # ---- poll

  Poll:
    Type: AWS::Serverless::Function
    Properties:
      FunctionName: { "Fn::Sub": "${Name}-poll" }
      CodeUri: ../target/lambda/poll/bootstrap.zip
      Role: { "Fn::GetAtt": [PollRole, Arn] }
      Timeout: 29
      # It spends its time waiting, which is billed by memory.
      MemorySize: 128
      ReservedConcurrentExecutions: { "Fn::If": [CapsPolls, { Ref: PollConcurrency }, { Ref: "AWS::NoValue" }] }
  PollRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{ Effect: Allow, Action: "sts:AssumeRole", Principal: { Service: lambda.amazonaws.com } }]
      ManagedPolicyArns:
        - Ref: MayRun
        - Ref: MayReadTable
        - Ref: MaySign
        - Ref: MayKnowAdmin
  PollIntegration:
    Type: AWS::ApiGatewayV2::Integration
    Properties:
      ApiId: { Ref: Api }
      IntegrationType: AWS_PROXY
      IntegrationUri: { "Fn::GetAtt": [Poll, Arn] }
      PayloadFormatVersion: "2.0"
  PollPermission:
    Type: AWS::Lambda::Permission
    Properties:
      Action: lambda:InvokeFunction
      FunctionName: { Ref: Poll }
      Principal: apigateway.amazonaws.com
      SourceArn: { "Fn::Sub": "arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${Api}/*" }

  # ---- gate-answer

  GateAnswer:
    Type: AWS::Serverless::Function
    Properties:
      FunctionName: { "Fn::Sub": "${Name}-gate-answer" }
      CodeUri: ../target/lambda/gate-answer/bootstrap.zip
      Role: { "Fn::GetAtt": [GateAnswerRole, Arn] }
      Timeout: 29
  GateAnswerRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{ Effect: Allow, Action: "sts:AssumeRole", Principal: { Service: lambda.amazonaws.com } }]
      ManagedPolicyArns:
        - Ref: MayRun
        - Ref: MayReadTable
        - Ref: MayWriteTable
        - Ref: MaySetAlarms
        - Ref: MayTellWatchers
        - Ref: MaySign
        - Ref: MayUseCluster
        - Ref: MayKnowAdmin
  GateAnswerAccess:
    Type: AWS::EKS::AccessEntry
    Condition: OnEks
    Properties:
      ClusterName: { Ref: EksCluster }
      PrincipalArn: { "Fn::GetAtt": [GateAnswerRole, Arn] }
      KubernetesGroups: [{ Ref: KubernetesGroup }]
  GateAnswerIntegration:
    Type: AWS::ApiGatewayV2::Integration
    Properties:
      ApiId: { Ref: Api }
      IntegrationType: AWS_PROXY
      IntegrationUri: { "Fn::GetAtt": [GateAnswer, Arn] }
      PayloadFormatVersion: "2.0"
  GateAnswerPermission:
    Type: AWS::Lambda::Permission
    Properties:
      Action: lambda:InvokeFunction
      FunctionName: { Ref: GateAnswer }
      Principal: apigateway.amazonaws.com
      SourceArn: { "Fn::Sub": "arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${Api}/*" }

  # ---- report

  Report:
    Type: AWS::Serverless::Function
    Properties:
      FunctionName: { "Fn::Sub": "${Name}-report" }
      CodeUri: ../target/lambda/report/bootstrap.zip
      Role: { "Fn::GetAtt": [ReportRole, Arn] }
      Timeout: 29
  ReportRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{ Effect: Allow, Action: "sts:AssumeRole", Principal: { Service: lambda.amazonaws.com } }]
      ManagedPolicyArns:
        - Ref: MayRun
        - Ref: MayReadTable
        - Ref: MayWriteTable
        - Ref: MaySetAlarms
        - Ref: MayTellWatchers
        - Ref: MaySign
        - Ref: MayUseCluster
        - Ref: MayKnowAdmin
        - Ref: MayBeTheApp
  ReportAccess:
    Type: AWS::EKS::AccessEntry
    Condition: OnEks
    Properties:
      ClusterName: { Ref: EksCluster }
      PrincipalArn: { "Fn::GetAtt": [ReportRole, Arn] }
      KubernetesGroups: [{ Ref: KubernetesGroup }]
  ReportIntegration:
    Type: AWS::ApiGatewayV2::Integration
    Properties:
      ApiId: { Ref: Api }
      IntegrationType: AWS_PROXY
      IntegrationUri: { "Fn::GetAtt": [Report, Arn] }
      PayloadFormatVersion: "2.0"
  ReportPermission:
    Type: AWS::Lambda::Permission
    Properties:
      Action: lambda:InvokeFunction
      FunctionName: { Ref: Report }
      Principal: apigateway.amazonaws.com
      SourceArn: { "Fn::Sub": "arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${Api}/*" }

  # ---- manage

  Manage:
    Type: AWS::Serverless::Function
    Properties:
      FunctionName: { "Fn::Sub": "${Name}-manage" }
      CodeUri: ../target/lambda/manage/bootstrap.zip
      Role: { "Fn::GetAtt": [ManageRole, Arn] }
      Timeout: 29
  ManageRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{ Effect: Allow, Action: "sts:AssumeRole", Principal: { Service: lambda.amazonaws.com } }]
      ManagedPolicyArns:
        - Ref: MayRun
        - Ref: MayReadTable
        - Ref: MayWriteTable
        - Ref: MaySetAlarms
        - Ref: MayTellWatchers
        - Ref: MaySign
        - Ref: MayUseCluster
        - Ref: MayKnowAdmin
  ManageAccess:
    Type: AWS::EKS::AccessEntry
    Condition: OnEks
    Properties:
      ClusterName: { Ref: EksCluster }
      PrincipalArn: { "Fn::GetAtt": [ManageRole, Arn] }
      KubernetesGroups: [{ Ref: KubernetesGroup }]
  ManageIntegration:
    Type: AWS::ApiGatewayV2::Integration
    Properties:
      ApiId: { Ref: Api }
      IntegrationType: AWS_PROXY
      IntegrationUri: { "Fn::GetAtt": [Manage, Arn] }
      PayloadFormatVersion: "2.0"
  ManagePermission:
    Type: AWS::Lambda::Permission
    Properties:
      Action: lambda:InvokeFunction
      FunctionName: { Ref: Manage }
      Principal: apigateway.amazonaws.com
      SourceArn: { "Fn::Sub": "arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${Api}/*" }

  # ---- wake

  Wake:
    Type: AWS::Serverless::Function
    Properties:
      FunctionName: { "Fn::Sub": "${Name}-wake" }
      CodeUri: ../target/lambda/wake/bootstrap.zip
      Role: { "Fn::GetAtt": [WakeRole, Arn] }
      # Shorter than a lease, so that nothing is still being performed when another takes it over.
      Timeout: 55
      # It feeds its own queue for as long as a run is busy, which Lambda would stop as a loop.
      RecursiveLoop: Allow
      EventInvokeConfig: { MaximumRetryAttempts: 0, MaximumEventAgeInSeconds: 60 }
      Events:
        Tick: { Type: Schedule, Properties: { Schedule: rate(1 minute), Input: "{}" } }
        Alarms:
          Type: SQS
          Properties:
            Queue: { "Fn::GetAtt": [Queue, Arn] }
            BatchSize: 10
            FunctionResponseTypes: [ReportBatchItemFailures]
  WakeRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{ Effect: Allow, Action: "sts:AssumeRole", Principal: { Service: lambda.amazonaws.com } }]
      ManagedPolicyArns:
        - Ref: MayRun
        - Ref: MayReadTable
        - Ref: MayWriteTable
        - Ref: MaySetAlarms
        - Ref: MayTellWatchers
        - Ref: MaySign
        - Ref: MayUseCluster
        - Ref: MayTakeAlarms
        - Ref: MayBeTheApp
        - Ref: MaySendSecrets
  WakeAccess:
    Type: AWS::EKS::AccessEntry
    Condition: OnEks
    Properties:
      ClusterName: { Ref: EksCluster }
      PrincipalArn: { "Fn::GetAtt": [WakeRole, Arn] }
      KubernetesGroups: [{ Ref: KubernetesGroup }]

  # ---- github-webhook

  GithubWebhook:
    Type: AWS::Serverless::Function
    Properties:
      FunctionName: { "Fn::Sub": "${Name}-github-webhook" }
      CodeUri: ../target/lambda/github-webhook/bootstrap.zip
      Role: { "Fn::GetAtt": [GithubWebhookRole, Arn] }
      Timeout: 10
  GithubWebhookRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{ Effect: Allow, Action: "sts:AssumeRole", Principal: { Service: lambda.amazonaws.com } }]
      ManagedPolicyArns:
        - Ref: MayRun
        - Ref: MayReadTable
        - Ref: MayWriteTable
        - Ref: MaySetAlarms
        - Ref: MayCheckWebhooks
  GithubWebhookIntegration:
    Type: AWS::ApiGatewayV2::Integration
    Properties:
      ApiId: { Ref: Api }
      IntegrationType: AWS_PROXY
      IntegrationUri: { "Fn::GetAtt": [GithubWebhook, Arn] }
      PayloadFormatVersion: "2.0"
  GithubWebhookPermission:
    Type: AWS::Lambda::Permission
    Properties:
      Action: lambda:InvokeFunction
      FunctionName: { Ref: GithubWebhook }
      Principal: apigateway.amazonaws.com
      SourceArn: { "Fn::Sub": "arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${Api}/*" }

  # ---- live

  Live:
    Type: AWS::Serverless::Function
    Properties:
      FunctionName: { "Fn::Sub": "${Name}-live" }
      CodeUri: ../target/lambda/live/bootstrap.zip
      Role: { "Fn::GetAtt": [LiveRole, Arn] }
      Timeout: 29
  LiveRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{ Effect: Allow, Action: "sts:AssumeRole", Principal: { Service: lambda.amazonaws.com } }]
      ManagedPolicyArns:
        - Ref: MayRun
        - Ref: MayReadTable
        - Ref: MayWriteTable
        - Ref: MaySetAlarms
        - Ref: MayTellWatchers
        - Ref: MaySign
        - Ref: MayKnowAdmin
  LiveIntegration:
    Type: AWS::ApiGatewayV2::Integration
    Properties:
      ApiId: { Ref: Api }
      IntegrationType: AWS_PROXY
      IntegrationUri: { "Fn::GetAtt": [Live, Arn] }
      PayloadFormatVersion: "2.0"
  LivePermission:
    Type: AWS::Lambda::Permission
    Properties:
      Action: lambda:InvokeFunction
      FunctionName: { Ref: Live }
      Principal: apigateway.amazonaws.com
      SourceArn: { "Fn::Sub": "arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${Api}/*" }

  # ---- console

  Console:
    Type: AWS::Serverless::Function
    Properties:
      FunctionName: { "Fn::Sub": "${Name}-console" }
      CodeUri: ../target/lambda/console/bootstrap.zip
      Role: { "Fn::GetAtt": [ConsoleRole, Arn] }
      Timeout: 29
  ConsoleRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{ Effect: Allow, Action: "sts:AssumeRole", Principal: { Service: lambda.amazonaws.com } }]
      ManagedPolicyArns:
        - Ref: MayRun
        - Ref: MayReadTable
        - Ref: MayWriteTable
        - Ref: MaySetAlarms
        - Ref: MayTellWatchers
        - Ref: MaySign
        - Ref: MayUseCluster
        - Ref: MayKnowAdmin
  ConsoleAccess:
    Type: AWS::EKS::AccessEntry
    Condition: OnEks
    Properties:
      ClusterName: { Ref: EksCluster }
      PrincipalArn: { "Fn::GetAtt": [ConsoleRole, Arn] }
      KubernetesGroups: [{ Ref: KubernetesGroup }]
  ConsoleIntegration:
    Type: AWS::ApiGatewayV2::Integration
    Properties:
      ApiId: { Ref: Api }
      IntegrationType: AWS_PROXY
      IntegrationUri: { "Fn::GetAtt": [Console, Arn] }
      PayloadFormatVersion: "2.0"
  ConsolePermission:
    Type: AWS::Lambda::Permission
    Properties:
      Action: lambda:InvokeFunction
      FunctionName: { Ref: Console }
      Principal: apigateway.amazonaws.com
      SourceArn: { "Fn::Sub": "arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${Api}/*" }

  # ---- The HTTP API. The functions check tokens themselves.

  Api:
    Type: AWS::ApiGatewayV2::Api
    Properties: { Name: { Ref: Name }, ProtocolType: HTTP }
  ApiStage:
    Type: AWS::ApiGatewayV2::Stage
    Properties:
      ApiId: { Ref: Api }
      StageName: $default
      AutoDeploy: true
      DefaultRouteSettings:
        ThrottlingRateLimit: { Ref: RequestsPerSecond }
        ThrottlingBurstLimit: { Ref: RequestsPerSecond }

  # Written from the handlers by: SPRAG_UPDATE=1 cargo test aws::template
  RouteGet:
    Type: AWS::ApiGatewayV2::Route
    Properties: { ApiId: { Ref: Api }, RouteKey: "GET /", Target: { "Fn::Sub": "integrations/${ConsoleIntegration}" } }
  RouteGetConsoleProxy:
    Type: AWS::ApiGatewayV2::Route
    Properties: { ApiId: { Ref: Api }, RouteKey: "GET /console/{proxy+}", Target: { "Fn::Sub": "integrations/${ConsoleIntegration}" } }
  RouteGetHealthz:
    Type: AWS::ApiGatewayV2::Route
    Properties: { ApiId: { Ref: Api }, RouteKey: "GET /healthz", Target: { "Fn::Sub": "integrations/${ManageIntegration}" } }
  RoutePostV1Definitions:
    Type: AWS::ApiGatewayV2::Route
    Properties: { ApiId: { Ref: Api }, RouteKey: "POST /v1/definitions", Target: { "Fn::Sub": "integrations/${ManageIntegration}" } }
  RouteGetV1Gates:
    Type: AWS::ApiGatewayV2::Route
    Properties: { ApiId: { Ref: Api }, RouteKey: "GET /v1/gates", Target: { "Fn::Sub": "integrations/${ManageIntegration}" } }
  RoutePostV1Github:
    Type: AWS::ApiGatewayV2::Route
    Properties: { ApiId: { Ref: Api }, RouteKey: "POST /v1/github", Target: { "Fn::Sub": "integrations/${GithubWebhookIntegration}" } }
  RouteGetV1OpenapiJson:
    Type: AWS::ApiGatewayV2::Route
    Properties: { ApiId: { Ref: Api }, RouteKey: "GET /v1/openapi.json", Target: { "Fn::Sub": "integrations/${ManageIntegration}" } }
  RouteGetV1QueuesQueue:
    Type: AWS::ApiGatewayV2::Route
    Properties: { ApiId: { Ref: Api }, RouteKey: "GET /v1/queues/{queue}", Target: { "Fn::Sub": "integrations/${ManageIntegration}" } }
  RoutePutV1QueuesQueue:
    Type: AWS::ApiGatewayV2::Route
    Properties: { ApiId: { Ref: Api }, RouteKey: "PUT /v1/queues/{queue}", Target: { "Fn::Sub": "integrations/${ManageIntegration}" } }
  RoutePostV1QueuesQueueTasks:
    Type: AWS::ApiGatewayV2::Route
    Properties: { ApiId: { Ref: Api }, RouteKey: "POST /v1/queues/{queue}/tasks", Target: { "Fn::Sub": "integrations/${ReportIntegration}" } }
  RoutePostV1QueuesQueueTasksTask:
    Type: AWS::ApiGatewayV2::Route
    Properties: { ApiId: { Ref: Api }, RouteKey: "POST /v1/queues/{queue}/tasks/{task}", Target: { "Fn::Sub": "integrations/${ReportIntegration}" } }
  RouteGetV1Runs:
    Type: AWS::ApiGatewayV2::Route
    Properties: { ApiId: { Ref: Api }, RouteKey: "GET /v1/runs", Target: { "Fn::Sub": "integrations/${ManageIntegration}" } }
  RouteGetV1RunsRun:
    Type: AWS::ApiGatewayV2::Route
    Properties: { ApiId: { Ref: Api }, RouteKey: "GET /v1/runs/{run}", Target: { "Fn::Sub": "integrations/${PollIntegration}" } }
  RoutePostV1RunsRunAttach:
    Type: AWS::ApiGatewayV2::Route
    Properties: { ApiId: { Ref: Api }, RouteKey: "POST /v1/runs/{run}/attach", Target: { "Fn::Sub": "integrations/${ManageIntegration}" } }
  RoutePostV1RunsRunCancel:
    Type: AWS::ApiGatewayV2::Route
    Properties: { ApiId: { Ref: Api }, RouteKey: "POST /v1/runs/{run}/cancel", Target: { "Fn::Sub": "integrations/${ManageIntegration}" } }
  RoutePostV1RunsRunCredentials:
    Type: AWS::ApiGatewayV2::Route
    Properties: { ApiId: { Ref: Api }, RouteKey: "POST /v1/runs/{run}/credentials", Target: { "Fn::Sub": "integrations/${ReportIntegration}" } }
  RouteGetV1RunsRunDiff:
    Type: AWS::ApiGatewayV2::Route
    Properties: { ApiId: { Ref: Api }, RouteKey: "GET /v1/runs/{run}/diff", Target: { "Fn::Sub": "integrations/${ManageIntegration}" } }
  RoutePostV1RunsRunGatesGate:
    Type: AWS::ApiGatewayV2::Route
    Properties: { ApiId: { Ref: Api }, RouteKey: "POST /v1/runs/{run}/gates/{gate}", Target: { "Fn::Sub": "integrations/${GateAnswerIntegration}" } }
  RouteGetV1RunsRunHistory:
    Type: AWS::ApiGatewayV2::Route
    Properties: { ApiId: { Ref: Api }, RouteKey: "GET /v1/runs/{run}/history", Target: { "Fn::Sub": "integrations/${ManageIntegration}" } }
  RoutePostV1RunsRunMigrate:
    Type: AWS::ApiGatewayV2::Route
    Properties: { ApiId: { Ref: Api }, RouteKey: "POST /v1/runs/{run}/migrate", Target: { "Fn::Sub": "integrations/${ManageIntegration}" } }
  RouteGetV1RunsRunOrders:
    Type: AWS::ApiGatewayV2::Route
    Properties: { ApiId: { Ref: Api }, RouteKey: "GET /v1/runs/{run}/orders", Target: { "Fn::Sub": "integrations/${PollIntegration}" } }
  RoutePostV1RunsRunReports:
    Type: AWS::ApiGatewayV2::Route
    Properties: { ApiId: { Ref: Api }, RouteKey: "POST /v1/runs/{run}/reports", Target: { "Fn::Sub": "integrations/${ReportIntegration}" } }
  RoutePostV1RunsRunResume:
    Type: AWS::ApiGatewayV2::Route
    Properties: { ApiId: { Ref: Api }, RouteKey: "POST /v1/runs/{run}/resume", Target: { "Fn::Sub": "integrations/${ManageIntegration}" } }
  RoutePostV1RunsRunRetry:
    Type: AWS::ApiGatewayV2::Route
    Properties: { ApiId: { Ref: Api }, RouteKey: "POST /v1/runs/{run}/retry", Target: { "Fn::Sub": "integrations/${ManageIntegration}" } }
  RoutePostV1RunsRunSteer:
    Type: AWS::ApiGatewayV2::Route
    Properties: { ApiId: { Ref: Api }, RouteKey: "POST /v1/runs/{run}/steer", Target: { "Fn::Sub": "integrations/${ManageIntegration}" } }
  RoutePostV1RunsRunTasksId:
    Type: AWS::ApiGatewayV2::Route
    Properties: { ApiId: { Ref: Api }, RouteKey: "POST /v1/runs/{run}/tasks/{id}", Target: { "Fn::Sub": "integrations/${ManageIntegration}" } }
  RoutePostV1RunsRunTurnsTurnPicks:
    Type: AWS::ApiGatewayV2::Route
    Properties: { ApiId: { Ref: Api }, RouteKey: "POST /v1/runs/{run}/turns/{turn}/picks", Target: { "Fn::Sub": "integrations/${PickIntegration}" } }
  RouteGetV1RunsRunTurnsTurnPicksPick:
    Type: AWS::ApiGatewayV2::Route
    Properties: { ApiId: { Ref: Api }, RouteKey: "GET /v1/runs/{run}/turns/{turn}/picks/{pick}", Target: { "Fn::Sub": "integrations/${PollIntegration}" } }
  RouteGetV1Tokens:
    Type: AWS::ApiGatewayV2::Route
    Properties: { ApiId: { Ref: Api }, RouteKey: "GET /v1/tokens", Target: { "Fn::Sub": "integrations/${ManageIntegration}" } }
  RouteDeleteV1TokensToken:
    Type: AWS::ApiGatewayV2::Route
    Properties: { ApiId: { Ref: Api }, RouteKey: "DELETE /v1/tokens/{token}", Target: { "Fn::Sub": "integrations/${ManageIntegration}" } }
  RoutePostV1TokensToken:
    Type: AWS::ApiGatewayV2::Route
    Properties: { ApiId: { Ref: Api }, RouteKey: "POST /v1/tokens/{token}", Target: { "Fn::Sub": "integrations/${ManageIntegration}" } }
  RouteGetV1Workflows:
    Type: AWS::ApiGatewayV2::Route
    Properties: { ApiId: { Ref: Api }, RouteKey: "GET /v1/workflows", Target: { "Fn::Sub": "integrations/${ManageIntegration}" } }
  RouteGetV1WorkflowsName:
    Type: AWS::ApiGatewayV2::Route
    Properties: { ApiId: { Ref: Api }, RouteKey: "GET /v1/workflows/{name}", Target: { "Fn::Sub": "integrations/${ManageIntegration}" } }
  RoutePutV1WorkflowsName:
    Type: AWS::ApiGatewayV2::Route
    Properties: { ApiId: { Ref: Api }, RouteKey: "PUT /v1/workflows/{name}", Target: { "Fn::Sub": "integrations/${ManageIntegration}" } }
  RoutePostV1WorkflowsNameRuns:
    Type: AWS::ApiGatewayV2::Route
    Properties: { ApiId: { Ref: Api }, RouteKey: "POST /v1/workflows/{name}/runs", Target: { "Fn::Sub": "integrations/${StartIntegration}" } }
  RouteDefault:
    Type: AWS::ApiGatewayV2::Route
    Properties: { ApiId: { Ref: Api }, RouteKey: "$default", Target: { "Fn::Sub": "integrations/${ManageIntegration}" } }

  # ---- The WebSocket API of the live feed

  Sockets:
    Type: AWS::ApiGatewayV2::Api
    Properties:
      Name: { "Fn::Sub": "${Name}-live" }
      ProtocolType: WEBSOCKET
      RouteSelectionExpression: $request.body.action
  SocketsStage:
    Type: AWS::ApiGatewayV2::Stage
    DependsOn: [SocketsConnect, SocketsDefault, SocketsDisconnect]
    Properties:
      ApiId: { Ref: Sockets }
      StageName: live
      AutoDeploy: true
      DefaultRouteSettings:
        ThrottlingRateLimit: { Ref: RequestsPerSecond }
        ThrottlingBurstLimit: { Ref: RequestsPerSecond }
  SocketsIntegration:
    Type: AWS::ApiGatewayV2::Integration
    Properties:
      ApiId: { Ref: Sockets }
      IntegrationType: AWS_PROXY
      IntegrationUri:
        Fn::Sub: "arn:${AWS::Partition}:apigateway:${AWS::Region}:lambda:path/2015-03-31/functions/${Live.Arn}/invocations"
  SocketsPermission:
    Type: AWS::Lambda::Permission
    Properties:
      Action: lambda:InvokeFunction
      FunctionName: { Ref: Live }
      Principal: apigateway.amazonaws.com
      SourceArn: { "Fn::Sub": "arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${Sockets}/*" }
  SocketsConnect:
    Type: AWS::ApiGatewayV2::Route
    Properties: { ApiId: { Ref: Sockets }, RouteKey: $connect, Target: { "Fn::Sub": "integrations/${SocketsIntegration}" } }
  SocketsDefault:
    Type: AWS::ApiGatewayV2::Route
    Properties: { ApiId: { Ref: Sockets }, RouteKey: $default, Target: { "Fn::Sub": "integrations/${SocketsIntegration}" } }
  SocketsDisconnect:
    Type: AWS::ApiGatewayV2::Route
    Properties: { ApiId: { Ref: Sockets }, RouteKey: $disconnect, Target: { "Fn::Sub": "integrations/${SocketsIntegration}" } }

  # ---- Alarms. `sprag doctor` prints the description of each that is ringing.

  AlarmTopic:
    Type: AWS::SNS::Topic
  AlarmSubscription:
    Type: AWS::SNS::Subscription
    Condition: HasEmail
    Properties: { TopicArn: { Ref: AlarmTopic }, Protocol: email, Endpoint: { Ref: AlarmEmail } }
  ApiErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: { "Fn::Sub": "sprag/${Name}/api-errors" }
      AlarmDescription: The API is replying with errors of its own. Look for ERROR in the log.
      Namespace: AWS/ApiGateway
      MetricName: 5xx
      Dimensions: [{ Name: ApiId, Value: { Ref: Api } }]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 5
      TreatMissingData: notBreaching
      AlarmActions: [{ Ref: AlarmTopic }]
  WakeErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: { "Fn::Sub": "sprag/${Name}/wake-errors" }
      AlarmDescription: The wake function keeps failing, so timers and unfinished work wait. Read its log.
      Namespace: AWS/Lambda
      MetricName: Errors
      Dimensions: [{ Name: FunctionName, Value: { Ref: Wake } }]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 2
      TreatMissingData: notBreaching
      AlarmActions: [{ Ref: AlarmTopic }]
  PollThrottlesAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: { "Fn::Sub": "sprag/${Name}/poll-throttles" }
      AlarmDescription: Polls are being turned away. Raise aws.poll_concurrency.
      Namespace: AWS/Lambda
      MetricName: Throttles
      Dimensions: [{ Name: FunctionName, Value: { Ref: Poll } }]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 2
      ComparisonOperator: GreaterThanThreshold
      Threshold: 10
      TreatMissingData: notBreaching
      AlarmActions: [{ Ref: AlarmTopic }]
  DeadLetterAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: { "Fn::Sub": "sprag/${Name}/dead-letters" }
      AlarmDescription: Something could not be woken three times. The log says why. Purge the dead-letter queue afterwards.
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions: [{ Name: QueueName, Value: { "Fn::GetAtt": [DeadLetters, QueueName] } }]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [{ Ref: AlarmTopic }]
  OldOutboxAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: { "Fn::Sub": "sprag/${Name}/old-outbox" }
      AlarmDescription: Work has waited in an outbox for over ten minutes. Check the cluster and GitHub.
      Namespace: sprag
      MetricName: outbox_age_ms
      Dimensions: [{ Name: deployment, Value: { Ref: Name } }]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 600000
      TreatMissingData: notBreaching
      AlarmActions: [{ Ref: AlarmTopic }]
  LateTimersAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: { "Fn::Sub": "sprag/${Name}/late-timers" }
      AlarmDescription: Timers are firing over two minutes late. Check that wake is not throttled.
      Namespace: sprag
      MetricName: timer_lateness_ms
      Dimensions: [{ Name: deployment, Value: { Ref: Name } }]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 120000
      TreatMissingData: notBreaching
      AlarmActions: [{ Ref: AlarmTopic }]
  UnreadableRunsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: { "Fn::Sub": "sprag/${Name}/unreadable-runs" }
      AlarmDescription: A stored run cannot be read. The log names it. Was an older release deployed over a newer?
      Namespace: sprag
      MetricName: unreadable_runs
      Dimensions: [{ Name: deployment, Value: { Ref: Name } }]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [{ Ref: AlarmTopic }]

Outputs:
  Url:
    Value: { "Fn::GetAtt": [Api, ApiEndpoint] }
  Table:
    Value: { Ref: Table }
  AlarmTopic:
    Value: { Ref: AlarmTopic }
