"""The computation, free of Prefect and MLflow."""
