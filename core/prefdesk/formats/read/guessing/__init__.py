"""Finding a mapping that the user did not give: guessed, remembered, or a public set's."""
