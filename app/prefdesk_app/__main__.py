"""`python -m prefdesk_app`, which is how an installed copy starts."""

from prefdesk_app.main import main

if __name__ == "__main__":
    main(prog_name="prefdesk")
