# shellcheck shell=bash
# Installed where bash-completion looks when someone first completes a warpfold command.
eval "$(warpfold completion)"
