// MLflow's client prints links to its own pages, which are all behind a `#` here.

const [, experiment, run] = location.hash.match(/^#\/experiments\/(\w+)(?:\/runs\/([\w-]+))?/) ?? [];
if (experiment) location.replace(new URL(run ? `mlflow/runs/${run}` : `mlflow/experiments/${experiment}`, location.origin + location.pathname.replace(/\/?$/, "/")));
