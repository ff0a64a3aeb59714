"""Who is calling: by a token, a JWT, or a sign-in."""
