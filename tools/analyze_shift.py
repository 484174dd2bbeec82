from mmvp.cli.analyze_shift import main

if __name__ == '__main__':
    main()
