from truerate.cli import main

main()
