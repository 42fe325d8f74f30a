"""The names of what the ranker and the pair model read. Weights are stored under them, and found by them.

A new feature is measured where its neighbours here are, and named here; the weights must then be fitted again.
Fitted files of format 1 hold no names and have their weights in this order, so add new names at the end.
"""

RANKER = (
    # names.py
    *("name", "name cubed", "exact name", "of name", "of term", "whole term", "official name", "exact official name"),
    *("own name", "unshared name", "numerator only", "term weight", "letters", "explained", "all explained"),
    *("explained by details", "challenge unsaid", "analyte said", "method said", "challenge said", "system said"),
    # evidence.py: units
    *("unit suits", "unit may suit", "unit contradicts", "usual dimension", "usual unit", "unusual unit"),
    *("needs no unit", "finding without a unit", "unit withheld", "habitual property", "numbers for a finding"),
    # specimens.py
    *("same specimen", "same special specimen", "same kind of specimen", "blood as serum", "blood as whole blood"),
    *("serum for whole blood", "vessel dropped", "vessel added", "unsaid serum", "unsaid blood", "unsaid urine"),
    *("unsaid other", "general fluid", "particular fluid", "no specimen", "specimen contradicts", "both timed"),
    *("timing dropped", "timing added", "blood by silence", "other despite silence", "unusual system"),
    # evidence.py: values
    *("closeness", "surprise", "same magnitude", "compared"),
    # mapped.py
    *("linked concept", "faintly linked concept", "spelled like concept", "concept used here", "concept uses"),
    *("linked family", "faintly linked family", "spelled like family", "family used here", "family uses"),
    *("linked analyte", "faintly linked analyte", "spelled like analyte", "analyte used here", "analyte uses"),
    "sibling preferred",
    # evidence.py: the concept, the signs in its name, its rivals on the list, and the local code
    *("listed", "network", "elsewhere", "listed at all", "network at all", "elsewhere at all", "common family"),
    *("common measurand", "common analyte", "commonest of its family", "known family", "known analyte", "breadth"),
    *("has method", "automated", "has challenge", "panel", "qualitative"),
    *("both sums", "sum dropped", "sum added", "both ratios", "both common", "rarer than here"),
    *("name behind", "official name behind", "exact official name behind", "analyte said behind", "explained behind"),
    *("surprise behind", "linked analyte behind", "explained behind its analyte", "challenge said behind its analyte"),
    *("both timed behind its analyte", "method said behind its family", "listed behind its family"),
    *("network behind its family", "best name", "best link", "unnamed", "has unit", "has specimen", "has values"),
    *("frequency", "counted", "none of these"),
)
PAIRS = (
    # pairs.py
    *("letters", "letters covered", "words", "words covered", "whole name", "same start", "unnamed", "other numbers"),
    *("other timing", "same unit", "same specimen", "same group", "other unit", "other specimen", "other group"),
    *("one names a group", "closeness", "surprise", "same magnitude", "width ratio", "trust", "trusted closeness"),
    *("compared", "a pair"),
)
