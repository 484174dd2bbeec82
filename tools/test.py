from mmvp.cli.openmmlab import test_main

if __name__ == '__main__':
    test_main()
