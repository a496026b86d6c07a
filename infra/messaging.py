"""The queue that carries task tokens and jobs to `workflow`, and one email topic for each team."""

from hashlib import sha256

from aws_cdk import Duration
from aws_cdk import aws_sns as sns
from aws_cdk import aws_sqs as sqs
from constructs import Construct

from infra.context import Context

VISIBILITY_SECONDS = 720  # above workflow's timeout, as Lambda requires


class Messaging(Construct):
    def __init__(self, scope: Construct, context: Context) -> None:
        super().__init__(scope, "Messaging")
        names = context.names
        self.dead_letters = sqs.Queue(
            self,
            "DeadLetters",
            retention_period=Duration.days(14),
            encryption=sqs.QueueEncryption.SQS_MANAGED,
            enforce_ssl=True,
        )
        self.queue = sqs.Queue(
            self,
            "Queue",
            visibility_timeout=Duration.seconds(VISIBILITY_SECONDS),
            dead_letter_queue=sqs.DeadLetterQueue(queue=self.dead_letters, max_receive_count=5),
            encryption=sqs.QueueEncryption.SQS_MANAGED,
            enforce_ssl=True,
        )
        for queue in (self.queue, self.dead_letters):
            context.engine.only_on_aws(queue.node.find_child("Policy"))  # the emulator speaks plain HTTP
        for name, team in context.config.teams.items():
            topic = sns.CfnTopic(self, f"Topic-{name}", topic_name=names.of(name), kms_master_key_id="alias/aws/sns")
            subscribe(topic, team.emails)


def subscribe(topic: sns.CfnTopic, emails: tuple[str, ...]) -> None:
    for email in dict.fromkeys(emails):
        name = f"Email{sha256(email.encode()).hexdigest()[:12]}"
        sns.CfnSubscription(topic, name, topic_arn=topic.ref, protocol="email", endpoint=email)
