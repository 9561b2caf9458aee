from tests.fuzz.long_run import main

main()
