"""`python -m bayeskit`."""

from bayeskit.cli import main

raise SystemExit(main())
