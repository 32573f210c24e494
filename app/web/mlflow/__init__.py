"""MLflow's tracking protocol. An experiment is a project, a param a setting, and an artifact an attachment."""
