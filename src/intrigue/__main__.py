from intrigue.cli import main

main()
