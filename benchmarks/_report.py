"""Prints figures, and remembers which of them miss their targets."""


class Report:
    def __init__(self, arguments):
        self.arguments = arguments  # what followed the benchmark's name
        self.missed_targets = []

    def record_figure(self, name, value, unit="", *, label=None, **bounds):
        """Print `value`, and record a miss of `at_most` or `at_least` under `label` or `name`."""
        verdict = ""
        if target_text := format_bounds(**bounds):
            met = is_within_bounds(value, **bounds)
            verdict = f"{'ok' if met else 'MISSED'} ({target_text})"
            if not met:
                self.missed_targets.append(label or name)
        print(f"  {name:<72} {format_number(value):>8} {unit:<9} {verdict}".rstrip(), flush=True)


def is_within_bounds(value, at_most=None, at_least=None):
    return (at_most is None or value <= at_most) and (at_least is None or value >= at_least)


def format_bounds(at_most=None, at_least=None):
    bounds = {"at least": at_least, "at most": at_most}
    return " and ".join(
        f"{words} {bound:,g}" for words, bound in bounds.items() if bound is not None
    )


def format_number(value):
    return f"{value:,.0f}" if value == round(value) or abs(value) >= 100 else f"{value:.3g}"
