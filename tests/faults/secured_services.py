"""A Kafka that requires TLS, SASL and ACLs, and a Redis that requires TLS and a password."""

import subprocess

from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    AdminClient,
    ResourcePatternType,
    ResourceType,
)

from fraudline.cli.local_services.kafka import LocalKafka
from fraudline.cli.local_services.ports import LOOPBACK, find_free_port
from fraudline.cli.local_services.redis import LocalRedis
from tests.support.consumers import CLIENT_PROPERTIES

USERNAME, PASSWORD = "fraudline", "s3cret-w0rd"
# The ACLs that docs/deploying.md lists.
DOCUMENTED_ACLS = {
    ResourceType.TOPIC: (AclOperation.READ, AclOperation.WRITE),
    ResourceType.GROUP: (AclOperation.READ,),
    ResourceType.TRANSACTIONAL_ID: (AclOperation.WRITE,),
}


def create_certificate(directory):
    """Write a self-signed certificate for the loopback address and its key to `directory`. Return both paths."""
    certificate_path, key_path = directory / "certificate.pem", directory / "key.pem"
    command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes"]
    command += ["-subj", "/CN=localhost", "-addext", f"subjectAltName=IP:{LOOPBACK}"]
    subprocess.run([*command, "-keyout", key_path, "-out", certificate_path], check=True, capture_output=True)
    return certificate_path, key_path


class SecuredKafka(LocalKafka):
    """Fraudline connects to `secure_address`. The plaintext `address` has superuser access."""

    def __init__(self, certificate_path, key_path):
        super().__init__()
        self.secure_address = f"{LOOPBACK}:{find_free_port()}"
        keystore_path = key_path.with_name("keystore.pem")
        keystore_path.write_text(key_path.read_text() + certificate_path.read_text())
        jaas_config = f'org.apache.kafka.common.security.plain.PlainLoginModule required user_{USERNAME}="{PASSWORD}";'
        self.properties |= {
            "listeners": f"{self.properties['listeners']},SASL_SSL://{self.secure_address}",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": keystore_path,
            "sasl.enabled.mechanisms": "PLAIN",
            "listener.name.sasl_ssl.plain.sasl.jaas.config": jaas_config,
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS",
        }

    def create_acls(self, namespace, acls):
        """Allow USERNAME the operations in `acls`, by resource type, on the names prefixed with `namespace`."""
        prefixed, allow = ResourcePatternType.PREFIXED, AclPermissionType.ALLOW
        bindings = [
            AclBinding(resource_type, f"{namespace}.", prefixed, f"User:{USERNAME}", "*", operation, allow)
            for resource_type, operations in acls.items()
            for operation in operations
        ]
        admin = AdminClient({"bootstrap.servers": self.address} | CLIENT_PROPERTIES)
        for future in admin.create_acls(bindings).values():
            future.result()


class SecuredRedis(LocalRedis):
    """Fraudline connects to `secure_url`. The plaintext `url` is for test setup."""

    def __init__(self, certificate_path, key_path):
        tls_port = find_free_port()
        arguments = ["--tls-port", tls_port, "--tls-cert-file", certificate_path, "--tls-key-file", key_path]
        super().__init__(arguments=[*map(str, arguments), "--tls-auth-clients", "no", "--requirepass", PASSWORD])
        self.url = self.url.replace("//", f"//:{PASSWORD}@")
        self.secure_url = f"rediss://:{PASSWORD}@{LOOPBACK}:{tls_port}/0?ssl_ca_certs={certificate_path}"
