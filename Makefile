# Each target makes its own virtual environment. Choose another Python like this:
#     make test PYTHON=python3.12 VENV=.venv-3.12
PYTHON ?= python3
VENV ?= .venv

.PHONY: example test notebooks lint

example: $(VENV)/.installed-package
	$(VENV)/bin/python examples/eight_schools.py

test: $(VENV)/.installed-test
	$(VENV)/bin/python -m pytest -n 2 --dist worksteal

notebooks: $(VENV)/.installed-test
	$(VENV)/bin/python -m notebooks.execute

lint: $(VENV)/.installed-lint
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)

# A stamp for each set of requirements, so that pip runs again only when they change.
$(VENV)/.installed-%: pyproject.toml $(VENV)/pyvenv.cfg
	$(VENV)/bin/python -m pip install --quiet --disable-pip-version-check \
		--editable ".$(if $(filter package,$*),,[$*])"
	touch $@
