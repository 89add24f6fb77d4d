import os

# Set before any SDK is imported: tests use dummy credentials and never look for real ones.
for name in [name for name in os.environ if name.startswith(("AWS_", "HPCPLANE_STACK"))]:
    del os.environ[name]
os.environ.update(
    AWS_ACCESS_KEY_ID="test",
    AWS_SECRET_ACCESS_KEY="test",
    AWS_DEFAULT_REGION="us-east-1",
    AWS_EC2_METADATA_DISABLED="true",
    AWS_CONFIG_FILE=os.devnull,
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
    ALIBABA_CLOUD_ECS_METADATA_DISABLED="true",
    NO_GCE_CHECK="true",
    NO_PROXY="127.0.0.1,localhost",
)
