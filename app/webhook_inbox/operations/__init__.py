"""What operators ask and do. The CLI, the API and the dashboard only present these."""
