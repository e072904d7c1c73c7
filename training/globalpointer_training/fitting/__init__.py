"""Training, adapting and tuning."""
