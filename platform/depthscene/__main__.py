from depthscene.cli import main

main()
