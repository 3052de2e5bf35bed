from webhook_inbox.cli.main import main

if __name__ == "__main__":
    main()
