# Sourced by the suites that need Python, from the repository's root.
venv=$PWD/target/venv

# Installs these packages into $venv, which it creates on first use.
pip_install() {
    [ -x "$venv/bin/python" ] || python3 -m venv "$venv"
    "$venv/bin/pip" install --quiet --no-compile --disable-pip-version-check "$@"
}
