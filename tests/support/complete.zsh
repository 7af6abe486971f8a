# zsh -f complete.zsh FOLDER LINE...
# Presses Tab after each line, in a zsh that has the completions of FOLDER. Prints what was
# offered, as one line of words for each.
zmodload zsh/zpty
export FOLDER=$1 OFFERS=$(mktemp)
shift
trap 'zpty -d; rm -f $OFFERS' EXIT

# Runs in that zsh. The builtin's -O tells what a call would add.
export SETUP='
fpath=($FOLDER $fpath)
autoload -U compinit && compinit -u -D
compadd() {
    local -a found
    if [[ -z ${(M)@[1,$@[(i)(-|--)]]:#-[ODA]} ]]; then
        builtin compadd -O found "$@"
        offered+=($found)
    fi
    builtin compadd "$@"
}
offer() {
    local -aU offered
    _main_complete
    compstate[list]= compstate[insert]=
    print -r -- ${(o)offered} >>$OFFERS
    print "<done>"
}
zle -C offer complete-word offer
bindkey -e
bindkey "^I" offer
'
TERM=vt100 zpty shell zsh -f -i
zpty -w shell 'eval $SETUP; print "<re""ady>"'
zpty -r shell reply '*<ready>*'
for line; do
    zpty -w -n shell $'\C-u'$line$'\t'
    zpty -r shell reply '*<done>*'
done
cat $OFFERS
