from mmvp.cli.reproduce import main

if __name__ == '__main__':
    main()
