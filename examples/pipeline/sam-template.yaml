Description: A function whose code and alias belong to releasegate. SAM keeps its role, settings and triggers.
Transform: AWS::Serverless-2016-10-31
Resources:
  Function:
    Type: AWS::Serverless::Function
    Properties:  # no AutoPublishAlias and no DeploymentPreference: both move the alias
      FunctionName: checkout-api
      Runtime: python3.13
      Handler: checkout.app.handler
      InlineCode: "# releasegate ships the code"  # never change this
  FirstVersion:
    Type: AWS::Lambda::Version
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain
    Properties:
      FunctionName: !Ref Function
  Live:
    Type: AWS::Lambda::Alias
    Properties:  # never change these either
      Name: live
      FunctionName: !Ref Function
      FunctionVersion: !GetAtt FirstVersion.Version
  Url:  # every trigger goes on the alias
    Type: AWS::Lambda::Url
    DependsOn: Live
    Properties:
      TargetFunctionArn: !GetAtt Function.Arn
      Qualifier: live
      AuthType: AWS_IAM
