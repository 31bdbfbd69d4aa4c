"""The significance test that validation and the second opinion share."""

from scipy.stats import hypergeom

from ...detector.arrays import Mask


def compute_precision_p_value(is_selected: Mask, is_fraud: Mask) -> float:
    """Return the probability that as many random rows as `is_selected` has would include at least as many frauds.

    This is the one-sided Fisher exact test.
    """
    if not len(is_fraud):
        return 1.0
    return float(hypergeom.sf((is_selected & is_fraud).sum() - 1, len(is_fraud), is_fraud.sum(), is_selected.sum()))
