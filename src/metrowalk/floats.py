"""Keep `np.seterr` out of metrowalk's own arithmetic, where a density's tail underflows to 0 by design."""

import numpy as np

# NumPy's own defaults, as a decorator for each public function that computes. It is safe in threads.
default_float_errors = np.errstate(all="warn", under="ignore")
