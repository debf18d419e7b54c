site_name: gmv-backtest
site_description: Find out which covariance estimator gives the lowest-risk portfolio
use_directory_urls: false  # so that pages also open from disk; `mkdocs serve` adds search

theme:
  name: material
  font: false
  features: [navigation.sections, navigation.footer, content.code.copy]

plugins:
  - search

hooks:
  - scripts/manual/hook.py

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - tables
  - pymdownx.superfences
  - pymdownx.highlight:
      pygments_lang_class: true
  - pymdownx.arithmatex:
      generic: true
      inline_syntax: [dollar]
      block_syntax: [dollar]
  - toc:
      permalink: true
      toc_depth: 3
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}  # GitHub's anchors

extra_css:
  - https://cdn.jsdelivr.net/npm/katex@0.16.47/dist/katex.min.css
  - site/manual.css
extra_javascript:
  - https://cdn.jsdelivr.net/npm/katex@0.16.47/dist/katex.min.js
  - site/math.js

nav:
  - Home: index.md
  - tutorial.md
  - Guides:
      - guides/paper.md
      - guides/own-estimator.md
      - guides/risk-model.md
      - guides/mandate.md
  - Data:
      - Importing: data.md
      - sources.md
      - tables.md
  - Backtests:
      - backtest.md
      - market.md
      - portfolios.md
      - risk.md
  - Estimators:
      - Overview: estimators/index.md
      - estimators/allocations.md
      - estimators/shrinkage.md
      - estimators/factors.md
      - estimators/dynamic.md
      - estimators/safeguards.md
      - choosing.md
      - learned.md
      - own-estimators.md
  - Analysis:
      - compare.md
      - study.md
      - simulation.md
      - long-jobs.md
  - Our results:
      - results/data.md
      - results/paper.md
      - results/daily.md
      - results/league.md
      - results/simulation.md
      - results/checks.md
      - results/speed.md
  - Reference:
      - Commands: reference/cli.md
      - Python API: reference/api.md
      - architecture.md
