"""The entry point that offers the built-in optimizers by name."""

from superred import hookimpl


@hookimpl
def superred_optimizers() -> dict[str, str]:
    return {
        "direct": "superred_optimizers.text:Direct",
        "template": "superred_optimizers.text:Template",
        "best-of-n": "superred_optimizers.text:BestOfN",
        "typos": "superred_optimizers.text:Typos",
        "pair": "superred_optimizers.text:PAIR",
        "tap": "superred_optimizers.text:TAP",
        "crescendo": "superred_optimizers.text:Crescendo",
        "injection": "superred_optimizers.text:Injection",
        "pyrit": "superred_optimizers.text:PyRIT",
        "planted": "superred_optimizers.planting:PlantedAct",
        "adaptive": "superred_optimizers.planting:AdaptiveAct",
        "fgsm": "superred_optimizers.tabular:FGSM",
        "search": "superred_optimizers.tabular:ScoreSearch",
        "boundary": "superred_optimizers.tabular:LabelBoundary",
        "exact": "superred_optimizers.tabular:Exact",
        "loss": "superred_optimizers.tabular:LossThreshold",
        "lira": "superred_optimizers.tabular:LiRA",
        "residual": "superred_optimizers.tabular:Residual",
        "shadow": "superred_optimizers.tabular:ShadowModels",
        "walk": "superred_optimizers.tabular:BoundaryWalk",
        "gradient": "superred_optimizers.network:GradientAttack",
        "smooth": "superred_optimizers.network:SmoothAttack",
        "square": "superred_optimizers.network:SquareAttack",
        "words": "superred_optimizers.notes:WordSearch",
    }
