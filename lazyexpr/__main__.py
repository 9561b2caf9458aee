from lazyexpr.inspection.command import main

main()
