from mmvp.cli.openmmlab import train_main

if __name__ == '__main__':
    train_main()
