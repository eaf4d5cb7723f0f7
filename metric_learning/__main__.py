import sys

from metric_learning.cli.main import main

sys.exit(main())
