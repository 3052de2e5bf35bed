from webhook_inbox.cli.main import main

main()
