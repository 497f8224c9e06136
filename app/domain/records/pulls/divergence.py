"""Where a head commit diverges from its base."""

from app.core.model import Model


class Divergence(Model):
    """Together with a head commit, identifies the change that merging the head would apply."""

    merge_base: str = ""  # Empty if the commits share no history.
    # GitHub names only one merge base. A second one shows as a change in this count.
    commit_count: int = 0
