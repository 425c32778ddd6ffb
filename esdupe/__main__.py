from esdupe.cli import main

main()
