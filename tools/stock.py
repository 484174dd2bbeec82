from mmvp.cli.stock import main

if __name__ == '__main__':
    main()
