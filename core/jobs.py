"""One view over the kinds of training job. A new kind is one entry in KINDS. Standard library only."""

from dataclasses import dataclass


@dataclass(frozen=True)
class JobKind:
    api_version: str
    kind: str
    roles_key: str  # the key of `spec` that maps each role to its replicas and pod template
    container: str  # the name by which the operator knows the training container

    def pod_selector(self, job_name: str) -> str:
        return f"training.kubeflow.org/job-name={job_name}"


JAX = JobKind("kubeflow.org/v1", "JAXJob", "jaxReplicaSpecs", "jax")
PADDLE = JobKind("kubeflow.org/v1", "PaddleJob", "paddleReplicaSpecs", "paddle")
PYTORCH = JobKind("kubeflow.org/v1", "PyTorchJob", "pytorchReplicaSpecs", "pytorch")
TENSORFLOW = JobKind("kubeflow.org/v1", "TFJob", "tfReplicaSpecs", "tensorflow")
XGBOOST = JobKind("kubeflow.org/v1", "XGBoostJob", "xgbReplicaSpecs", "xgboost")

KINDS = (JAX, PADDLE, PYTORCH, TENSORFLOW, XGBOOST)
