# shellcheck shell=bash
# Completion for postern.

declare -gA _postern_children _postern_options _postern_arguments _postern_values

# Adds what fits $current: the names of one kind, or the words of a list.
_postern_offer() {
	local word words=()
	case $1 in
	TEXT) ;;
	FILE)
		compopt -o filenames 2>/dev/null
		mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen -f -- "$current")
		;;
	PROGRAM) mapfile -t words < <(compgen -c -- "$current") ;;
	SANDBOX) mapfile -t words < <(postern ps 2>/dev/null | awk 'NR > 1 { print $1 }') ;;
	*) read -ra words <<<"$1" ;;
	esac
	for word in "${words[@]}"; do
		[[ $word != "$current"* ]] || COMPREPLY+=("$word")
	done
}

_postern() {
	local command=postern current=$2 option='' count=0 word words kinds
	COMPREPLY=()
	# COMP_WORDS is also split at the colons and equals signs of values.
	# shellcheck disable=SC2162 # A backslash keeps a space inside its word.
	read -a words <<<"${COMP_LINE:0:COMP_POINT}."
	for word in "${words[@]:1:${#words[@]}-2}"; do
		if [[ -n $option ]]; then
			option=
		elif [[ $word == -* ]]; then
			[[ -z ${_postern_values["$command $word"]-} ]] || option=$word
		elif ((count == 0)) && [[ " ${_postern_children[$command]} " == *" $word "* ]]; then
			command+=" $word"
		elif [[ ${_postern_arguments[$command]} == PROGRAM ]]; then
			_postern_offer FILE
			return
		else
			count=$((count + 1))
		fi
	done
	[[ ${words[-1]} != --*=* ]] || option=${words[-1]%%=*}
	if [[ -n $option ]]; then
		_postern_offer "${_postern_values["$command $option"]-}"
	elif [[ $current == -* ]]; then
		_postern_offer "${_postern_options[$command]}"
	else
		((count)) || _postern_offer "${_postern_children[$command]}"
		read -ra kinds <<<"${_postern_arguments[$command]:-TEXT}"
		_postern_offer "${kinds[count]-${kinds[-1]}}"
	fi
}

complete -F _postern postern

