"""Bring the attributes of a model that release 0.1.0 saved, in format 2, to the current layout."""

from typing import Any

import numpy as np

type Attributes = dict[str, Any]
_SCALERS = {"none": "Identity", "stretched": "Linear", "shared": "Pixel", "damped": "Arcsinh", "robust": "Clipping"}


def from_format_2(attributes: Attributes) -> Attributes:
    if "enabled" in attributes:  # a preprocessor, fitted or not
        attributes["column_types"] = None
    if "scaling_" in attributes:
        _preprocessor(attributes)
    if "n_iter_" in attributes:
        attributes |= {"_n_inputs": attributes["preprocessor_"].encoder_.width, "_targets": _targets(attributes)}
        (_network if "members_" in attributes else _machine)(attributes)
    return attributes


def _preprocessor(old: Attributes) -> None:
    scaling, is_categorical = old.pop("scaling_"), old.pop("is_categorical_")
    scaler = {"_record": f"{_SCALERS[scaling['kind']]}Scaler"} | {name: scaling[name] for name in ("center", "scale")}
    numbers = {"_record": "NumberEncoder", "scaler": scaler | {"range": scaling["range"]}, "fill": scaling["fill"]}
    old["encoder_"] = {
        "_record": "TableEncoder",
        "numbers": numbers | {"marked": old.pop("marked_"), "allows_missing": old["enabled"]},
        "categories": [
            {"_record": "CategoryEncoder", "categories": each, "takes_other_spellings": False}
            for each in old.pop("categories_")
        ],
        "schema": {"_record": "Schema", "is_categorical": is_categorical},
        "unit_range": old.pop("unit_range_"),
    }
    old["_booleans"] = []
    old["_library"] = old["_library"] if old["_library"] in ("pandas", "polars") else None


def _targets(old: Attributes) -> Attributes | None:
    if "linear_coef_" not in old and old.keys() & {"classes_", "target_scale_"}:
        old["linear_coef_"] = old["linear_intercept_"] = None
    if old.pop("classes_", None) is not None:
        old["settings_"]["label_smoothing"] = old["label_smoothing"]
        return {"_record": "ClassTargets", "kind": old.pop("_target_kind"), "classes": old.pop("_classes")}
    if "target_scale_" not in old:
        return None
    scaling = {"center": old.pop("target_center_"), "scale": old.pop("target_scale_")}
    name = old["settings_"]["loss"]
    loss = {"loss": name, "options": [float(old["settings_"]["quantile"]) if name == "quantile" else 0.5]}
    return {"_record": "NumericTargets", "is_flat": old.pop("_flat_targets")} | loss | scaling


def _state(progress: Attributes, arrays: list[tuple[str, str, Any]]) -> Attributes:
    """Each of the `arrays` comes after its new name, and the old name of its moments."""
    moments = {f"{new}.{n}": m for new, old, _ in arrays for n, m in enumerate(progress["moments"].get(old, []))}
    weights = {new: array for new, _, array in arrays if array is not None}
    tagged = {"weights": weights, "moments": moments, "chains": {}, "fixed": {}}
    return {"seed": progress["seed"], "steps": progress["steps"]} | tagged


def _machine(old: Attributes) -> None:
    progress, means = old.pop("_progress"), old.pop("_means")
    if "components_" in old:
        arrays = old.pop("components_").T, old.pop("intercept_visible_"), old.pop("intercept_hidden_")
        state = _state(progress, list(zip(("weights", "visible_bias", "hidden_bias"), "012", arrays, strict=True)))
        state["fixed"]["visible_mean"], state["moments"]["hidden_mean"] = means
        old["_marginals"], old["_strata"] = {"_record": "Marginals"}, None
    else:
        names = ("weights", "weights_"), ("bias", "intercept_")
        state = _state(progress, [(new, name, old.pop(name)) for new, name in names])
        state["fixed"]["mean"] = means
    state["chains"]["states"], old["_states"] = old.pop("_chains"), [state]


def _network(old: Attributes) -> None:
    old["_states"], layers = [], _layer_names(old)
    if "numeric_embedding" in old:
        old["settings_"]["dropout"] = old["dropout"]
    if "finetune" in old:
        old["_input_units"] = None
    if "_spread" in old:
        old["_codes"] = old.pop("_spread")
        old["_marginals"], old["_normal"] = {"_record": "Marginals"}, None
    if "image_shape_" in old:
        old["preprocessor_"]._image_shape = old["image_shape_"]
    for member in old.pop("members_"):
        groups = {
            "coefs": [f"{layer}.weights" for layer in layers],
            "intercepts": [f"{layer}.bias" for layer in layers],
            "embedding": ["embedding.waves", "embedding.factors"][-len(member["embedding"]) :],
        }
        arrays = [(names[n], f"{group} {n}", a) for group, names in groups.items() for n, a in enumerate(member[group])]
        if generator := member.get("generator"):
            arrays += [(f"generative{n}.weights", f"down {n}", a) for n, a in enumerate(generator["weights"])]
            arrays += [(f"generative{n}.bias", f"down bias {n}", a) for n, a in enumerate(generator["biases"])]
            arrays += [("top.weights", "top", None), ("top.visible_bias", "top visible bias", None)]
            arrays += [(f"{layers[-2]}.bias", "top hidden bias", None)]
        old["_states"].append(state := _state(member, arrays))
        if generator:
            state["fixed"]["visible_mean"], state["moments"]["hidden_mean"] = generator["means"]
            old["_input_units"] = generator["visible"], generator["groups"], generator["deviation"]


def _layer_names(old: Attributes) -> list[str]:
    depth = len(old["settings_"]["hidden_layer_sizes"])
    if "tied_weights" in old:
        return [f"{half}{n}" for half in ("encoder", "decoder") for n in range(depth + 1)]
    if "corruption" in old and "pretrainer" not in old:
        return [f"module{n}.{part}" for n in range(depth) for part in ("hidden", "output", "calibration")]
    convolutions = [f"convolution{n}" for n in range(np.size(old["settings_"].get("n_filters", ())))]
    return [*convolutions, *(f"hidden{n}" for n in range(depth)), "output"]
