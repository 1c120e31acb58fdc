from mahavec.cli import main

main()
