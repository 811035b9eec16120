import { setToken } from "../api.ts";
import { useTitle } from "../route.ts";

export function SignIn({ refusal }: { refusal: string | undefined }) {
  useTitle("Sign in");
  return (
    <main className="sign-in">
      <form
        className="card"
        onSubmit={(event) => {
          event.preventDefault();
          setToken(String(new FormData(event.currentTarget).get("token")).trim());
        }}
      >
        <img src="console/icon.svg" alt="" width="40" height="40" />
        <h1>Sign in to Lakegate</h1>
        <label>
          Token
          <input
            name="token"
            type="password"
            required
            pattern="\s*[!-~]+\s*"
            title="A token is printable ASCII without spaces"
            ref={(input) => input?.focus()}
          />
        </label>
        {refusal && (
          <p className="problem" role="alert">
            That was refused: {refusal}.
          </p>
        )}
        <button type="submit" className="primary">
          Sign in
        </button>
        <p className="quiet">
          A token from the server's auth file, or from your identity provider. Only this tab keeps it.
        </p>
      </form>
    </main>
  );
}
