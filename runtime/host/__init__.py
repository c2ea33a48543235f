"""Where the host meets a script: its arguments are checked on the way in, and failures are explained on the way out."""
