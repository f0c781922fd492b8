from ollaya.cli.main import main

raise SystemExit(main())
