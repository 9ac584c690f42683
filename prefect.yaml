# For teams with a work pool: set the pool and the paths below, then run `prefect deploy --all`.
# The workers need tidegraph installed, and must all see the workspace at the same path.
name: tidegraph
prefect-version: 3.10.0

build: null
push: null
pull:
  - prefect.deployments.steps.set_working_directory:
      directory: .

deployments:
  - name: nightly
    entrypoint: tidegraph.flows.nightly.run
    work_pool:
      name: default
    schedules:
      - cron: "0 2 * * *"
        timezone: UTC
    concurrency_limit: 1
    parameters:
      # Prefect stores these. For a URL with credentials, write env:NAME and set NAME on the workers.
      logs: [/data/exports]
      workspace: /data/tidegraph-workspace
      # Read afresh in each run. `settings` beat it.
      config: /data/tidegraph.toml
      settings:
        max_silence: 2d
