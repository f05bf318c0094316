# shellcheck shell=sh
# The demo's agent. Like any `command` runner, it reads its prompt and then picks.
prompt=$(cat)
if sprag pick run_tests | grep -q '"exit_code":0'; then
    notes=$(printf '%s\n' "$prompt" | sed -n '/asks for changes/{n;n;p;}')
    printf 'Run: sh greet.sh NAME\n(Asked for in review: %s)\n' "$notes" >> README.md
    git add README.md
    git commit --quiet -m "Add to the README"
    sprag pick finish -d summary="Added to the README. A real agent would have read your notes."
else
    sed 's/Helo/Hello/' greet.sh > greet.new
    mv greet.new greet.sh
    git commit --quiet -am "Spell the greeting correctly"
    sprag pick run_tests | grep -q '"exit_code":0'
    sprag pick finish -d summary="The greeting was misspelt. The tests pass now."
fi
