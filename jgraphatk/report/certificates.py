"""What the report says of a certificate."""

from jgraphatk.report.study import Setup
from jgraphatk.settings.certify import BUDGETS

CERTIFIED = "accuracy_certified"
BARS = (  # Each with its label, its role and its column.
    ("plain model, clean", "baseline", "accuracy_clean"),
    ("smoothed, clean", "baseline", "accuracy_smoothed"),
    ("smoothed, attacked", "attacked", "accuracy_attacked"),
    ("smoothed, certified", "control", CERTIFIED),
    ("MLP, any budget", "baseline", "accuracy_mlp"),
)

_PRINTED = 0.0005  # A smaller lead, such as one node in every seed, is printed as 0.0 points.
_VERDICTS = {
    +1: "The certified accuracy is above that of an MLP, which no attack can move.",
    0: "The certified accuracy is not clearly above that of an MLP, which no attack can move.",
    -1: "The certified accuracy is below that of an MLP, which no attack can move.",
}


def certificate_headline(setup: Setup) -> str:
    """A certificate is worth only what it adds to a model that ignores the edges."""
    lead = setup.difference(CERTIFIED, "accuracy_mlp")
    return _VERDICTS[lead.sign * (abs(lead.mean) >= _PRINTED)]


def certificate_facts(setup: Setup) -> list[tuple[str, str]]:
    """The two bounds, the MLP, what smoothing costs, and the collective certificate."""
    settings, confidence = setup.settings, setup.text("confidence_per_node")
    budget = " and ".join(
        f"{settings[name]:,} {words}" for name, words in BUDGETS.items() if settings.get(name)
    )
    budget += f" of {settings['edges_per_fake']:,} edges each" if "edges_per_fake" in settings else ""
    certified, mlp, attacked = map(setup.mean, (CERTIFIED, "accuracy_mlp", "accuracy_attacked"))
    price = setup.difference("accuracy_smoothed", "accuracy_clean").in_words()
    lead = setup.difference(CERTIFIED, "accuracy_mlp").in_words()
    facts = {
        "Certificate": f"Against {budget}, {certified:.1%} of the test nodes are right and certified, each "
        f"with a confidence of {confidence}.",
        "Attack": f"The worst attack that was found left {attacked:.1%}, so the truth lies between the two."
        * setup.has("accuracy_attacked"),
        "MLP": f"It gets {mlp:.1%}. The certificate differs by {lead}.",
        "Its price": f"With no attack, smoothing moved the accuracy by {price}.",
        "Collectively": f"Under any one attack, at least {setup.mean('certified_collectively'):.1%} of "
        f"{setup.mean('targets'):,.0f} right test nodes keep their class, with a confidence of "
        f"{confidence} for all at once." * setup.has("certified_collectively"),
    }
    return [(topic, text) for topic, text in facts.items() if text]
