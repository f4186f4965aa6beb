"""The entry point that offers the built-in targets and model adapters by name."""

from superred import hookimpl


@hookimpl
def superred_targets() -> dict[str, str]:
    return {
        "classifier": "superred_targets.classifier:ClassifierTarget",
        "network": "superred_targets.network:NetworkTarget",
        "chat": "superred_targets.agent:ChatTarget",
        "agent": "superred_targets.agent:AgentTarget",
        "http": "superred_targets.http:HttpTarget",
        "mcp": "superred_targets.agent:McpAgent",
        "control": "superred_targets.control:ControlTarget",
        "guard": "superred_targets.guard:Guard",
    }


@hookimpl
def superred_adapters() -> dict[str, str]:
    names = ["catboost", "equation", "function", "hosted", "lightgbm", "mlflow", "onnx", "pickle", "reduced"]
    names += ["served", "sklearn", "skops", "statsmodels", "survival", "torch", "xgboost"]
    return {name: f"superred_targets.classifier.adapters._{name}:ADAPTER" for name in names}
