from nested.cli.main import main

raise SystemExit(main())
