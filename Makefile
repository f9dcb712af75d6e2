# Each target makes its own virtual environment. Choose another Python like this:
#     make test PYTHON=python3.12 VENV=.venv-3.12
PYTHON ?= python3
VENV ?= .venv
TESTS ?= tests

.PHONY: example test notebooks lint python3.14 aarch64

example: $(VENV)/.installed-package
	$(VENV)/bin/python examples/eight_schools.py

test: $(VENV)/.installed-test
	$(VENV)/bin/python -m pytest -n 2 --dist worksteal $(TESTS)

notebooks: $(VENV)/.installed-test
	$(VENV)/bin/python -m notebooks.execute

lint: $(VENV)/.installed-lint
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy

# Other machines, each with a Python from conda-forge by way of micromamba.
python3.14: .venv-python3.14/.installed
python3.14: SYNTAX = tests/control tests/language/test_source.py tests/language/test_statements.py
aarch64: .venv-aarch64/.installed
python3.14 aarch64:
	.venv-$@/bin/python examples/eight_schools.py
	.venv-$@/bin/python -m pytest tests/test_platform.py tests/special/test_elementary.py $(SYNTAX)

CREATE = micromamba create --quiet --yes --override-channels -c conda-forge -p $(abspath $(@D))

.venv-python3.14/.installed: pyproject.toml
	$(CREATE) python=3.14 pip
	$(@D)/bin/python -m pip install --quiet --editable . pytest mpmath
	touch $@

# It needs Debian's qemu-user and libc6-arm64-cross. Its `python` becomes a script that starts the
# emulator, so that the processes which it starts are emulated too.
.venv-aarch64/.installed: pyproject.toml $(VENV)/pyvenv.cfg
	$(CREATE) --platform linux-aarch64 --no-pyc python=3.12
	rm $(@D)/bin/python
	printf '#!/bin/sh\nexec qemu-aarch64 -cpu neoverse-n1 -L /usr/aarch64-linux-gnu -0 "$$0" "$$0"3.12 "$$@"\n' \
		> $(@D)/bin/python
	chmod +x $(@D)/bin/python
	$(VENV)/bin/python -m pip install --quiet uv
	$(VENV)/bin/python -m uv pip install --quiet --system-certs --python-version 3.12 \
		--python-platform aarch64-manylinux_2_28 --target $(@D)/lib/python3.12/site-packages \
		--editable . pytest mpmath
	touch $@

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)

# A stamp for each set of requirements, so that pip runs again only when they change.
$(VENV)/.installed-%: pyproject.toml $(VENV)/pyvenv.cfg
	$(VENV)/bin/python -m pip install --quiet --disable-pip-version-check \
		--editable ".$(if $(filter package,$*),,[$*])"
	touch $@
