import { typedMember, typedSubscript } from "./access.ts";
import { requireNumber, typedArithmetic, typedNegation } from "./arithmetic.ts";
import { BOOLEAN, FALSE, isNull, literal, not, TRUE } from "./build.ts";
import { argument, findFunction, typedCase } from "./calls.ts";
import { castExplicitly, isStringLiteral } from "./cast.ts";
import { asCondition, chain, typedComparison, typedIn } from "./comparison.ts";
import { readLikePattern } from "./like.ts";
import { checkDepth, checkTerms } from "./limits.ts";
import { numberLiteral, typedLiteral } from "./literals.ts";
import { resolveColumn, type Scope } from "./names.ts";
import type { Token, Tokens } from "./tokens.ts";
import type { Arithmetic, Comparison, Expression } from "./tree.ts";
import { readType } from "./type-syntax.ts";
import { STRING, VOID } from "./types.ts";
import { readExtraction } from "./variants.ts";

const COMPARISONS = new Map<string, Comparison>([
  ...(["=", "<>", "<", "<=", ">", ">="] as const).map((it): [string, Comparison] => [it, it]),
  ["==", "="],
  ["!=", "<>"],
  ["<=>", "is not distinct from"],
]);
const CONSTANTS = new Map([
  ["true", TRUE],
  ["false", FALSE],
  ["null", literal(null, VOID)],
]);
const SUBQUERY = "subqueries are not supported";
const MAX_PATTERN_LENGTH = 4096;

/** Recursive descent, one method for each level of precedence. It checks types as it goes. */
export class Parser {
  readonly #tokens: Tokens;
  readonly #scope: Scope;

  constructor(tokens: Tokens, scope: Scope) {
    this.#tokens = tokens;
    this.#scope = scope;
  }

  expression(): Expression {
    return this.#tokens.nested(() => this.#chain("or", () => this.#chain("and", () => this.#negation())));
  }

  #chain(kind: "and" | "or", read: () => Expression): Expression {
    const first = read();
    if (!this.#tokens.at(kind)) return first;
    const parts = [first];
    while (this.#tokens.accept(kind)) parts.push(read());
    return chain(kind, parts);
  }

  #negation(): Expression {
    const tokens = this.#tokens;
    if (!tokens.accept("not") && !tokens.accept("!")) return this.#test(this.#comparison());
    return not(asCondition(tokens.nested(() => this.#negation())));
  }

  #test(operand: Expression): Expression {
    const tokens = this.#tokens;
    if (tokens.accept("is")) return this.#isTest(operand);
    const isNegated = tokens.accept("not");
    const test = this.#negatableTest(operand);
    if (!test && isNegated) throw tokens.unexpected("IN, BETWEEN or LIKE");
    return test && isNegated ? not(test) : (test ?? operand);
  }

  #isTest(operand: Expression): Expression {
    const tokens = this.#tokens;
    const isNegated = tokens.accept("not");
    if (tokens.accept("null") || tokens.accept("unknown"))
      return isNegated ? not(isNull(operand)) : isNull(operand);
    if (tokens.at("true") || tokens.at("false")) {
      const operator = isNegated ? "is distinct from" : "is not distinct from";
      return typedComparison(asCondition(operand), operator, literal(tokens.next().key === "true", BOOLEAN));
    }
    if (!tokens.accept("distinct")) throw tokens.unexpected("NULL, TRUE, FALSE or DISTINCT FROM");
    tokens.expect("from");
    return typedComparison(operand, isNegated ? "is not distinct from" : "is distinct from", this.#sum());
  }

  #negatableTest(operand: Expression): Expression | undefined {
    const tokens = this.#tokens;
    if (tokens.accept("in")) {
      tokens.expect("(");
      let terms = 0;
      const items = tokens.list(() => {
        const item = this.expression();
        if (item.kind !== "literal") checkTerms(++terms);
        return item;
      });
      return typedIn(operand, this.#closed(items));
    }
    if (tokens.accept("between")) {
      const lower = typedComparison(operand, ">=", this.#sum());
      tokens.expect("and");
      return chain("and", [lower, typedComparison(operand, "<=", this.#sum())]);
    }
    if (tokens.at("like") || tokens.at("ilike")) return this.#like(operand, tokens.next());
    if (tokens.at("rlike") || tokens.at("regexp")) {
      throw tokens.error(`${tokens.current.key.toUpperCase()} is not supported`);
    }
    return undefined;
  }

  #like(given: Expression, { key, start }: Token): Expression {
    const tokens = this.#tokens;
    const [text, pattern] = [argument(given, STRING, "LIKE"), argument(this.#sum(), STRING, "LIKE")];
    const mark = tokens.accept("escape") ? tokens.take("string", "an escape character") : "\\";
    if (!/^[ -~]$/.test(mark)) throw tokens.error("ESCAPE takes one ASCII character", start);
    if (isStringLiteral(pattern) && pattern.value.length > MAX_PATTERN_LENGTH) {
      throw tokens.error(`the pattern is longer than ${MAX_PATTERN_LENGTH} characters`, start);
    }
    if (isStringLiteral(pattern) && !readLikePattern(pattern.value, mark)) {
      throw tokens.error(`in a pattern, ${mark} must come before _, % or ${mark}`, start);
    }
    const fold = (node: Expression): Expression => (key === "ilike" ? findFunction("lower")([node]) : node);
    return { kind: "like", operand: fold(text), pattern: fold(pattern), escape: mark, type: BOOLEAN };
  }

  #comparison(): Expression {
    const left = this.#sum();
    const operator = COMPARISONS.get(this.#tokens.current.key);
    if (!operator) return left;
    this.#tokens.next();
    return typedComparison(left, operator, this.#sum());
  }

  #sum(): Expression {
    const tokens = this.#tokens;
    let left = this.#product();
    for (let depth = 1; tokens.at("+") || tokens.at("-") || tokens.at("||"); depth++) {
      checkDepth(depth);
      const { key } = tokens.next();
      const right = this.#product();
      left =
        key === "||"
          ? findFunction("concat")([left, right])
          : typedArithmetic(left, key as Arithmetic, right);
    }
    return left;
  }

  #product(): Expression {
    const tokens = this.#tokens;
    let left = this.#signed();
    for (let depth = 1; tokens.at("*") || tokens.at("/") || tokens.at("%"); depth++) {
      checkDepth(depth);
      left = typedArithmetic(left, tokens.next().key as Arithmetic, this.#signed());
    }
    return left;
  }

  #signed(): Expression {
    const tokens = this.#tokens;
    if (!tokens.at("-") && !tokens.at("+")) return this.#suffixed(this.#primary());
    const { key } = tokens.next();
    // The sign is part of a number, or the lowest bigint could not be written.
    if (key === "-" && tokens.current.kind === "number")
      return this.#suffixed(numberLiteral(`-${tokens.next().text}`));
    const operand = tokens.nested(() => this.#signed());
    requireNumber(operand, key);
    return key === "-" ? typedNegation(operand) : operand;
  }

  #suffixed(operand: Expression): Expression {
    const tokens = this.#tokens;
    if (!tokens.at("[") && !tokens.at(".") && !tokens.at("::") && !tokens.at(":")) return operand;
    return tokens.nested(() => this.#suffixed(this.#suffix(operand)));
  }

  #suffix(operand: Expression): Expression {
    const tokens = this.#tokens;
    const { key } = tokens.next();
    if (key === "::") return castExplicitly(operand, readType(tokens));
    if (key === ":") return readExtraction(operand, tokens);
    if (key === ".") return typedMember(operand, tokens.name(), this.#scope.dialect);
    const index = this.expression();
    tokens.expect("]");
    return typedSubscript(operand, index);
  }

  #primary(): Expression {
    const tokens = this.#tokens;
    if (tokens.accept("(")) return this.#closed(this.expression());
    const { kind } = tokens.current;
    if (kind === "symbol" || kind === "end") throw tokens.unexpected("a value");
    const token = tokens.next();
    if (kind === "number") return numberLiteral(token.text);
    if (kind === "string") return literal(token.text, STRING);
    return (
      (kind === "word" && this.#afterWord(token)) || resolveColumn(tokens.dottedName(token.text), this.#scope)
    );
  }

  /** What a word starts, unless it is a column. Few words are reserved, so `end` and `date` are columns. */
  #afterWord({ key, start }: Token): Expression | undefined {
    const tokens = this.#tokens;
    const { kind, text } = tokens.current;
    if (key === "case") return this.#case();
    if (key === "select" || (key === "exists" && tokens.at("("))) throw tokens.error(SUBQUERY, start);
    if (key === "interval" && (kind === "string" || kind === "number")) {
      throw tokens.error("INTERVAL is not supported; use date_add or a literal", start);
    }
    if (tokens.accept("(")) return key === "cast" ? this.#cast() : this.#call(key);
    const typed = kind === "string" ? typedLiteral(key, text) : undefined;
    if (typed) tokens.next();
    return typed ?? CONSTANTS.get(key);
  }

  #call(name: string): Expression {
    const check = findFunction(name);
    return check(this.#closed(this.#tokens.at(")") ? [] : this.#tokens.list(() => this.expression())));
  }

  #cast(): Expression {
    const operand = this.expression();
    this.#tokens.expect("as");
    return castExplicitly(operand, this.#closed(readType(this.#tokens)));
  }

  #case(): Expression {
    const tokens = this.#tokens;
    const subject = tokens.at("when") ? undefined : this.expression();
    const branches: { when: Expression; result: Expression }[] = [];
    tokens.expect("when");
    do {
      const test = this.expression();
      tokens.expect("then");
      branches.push({
        when: subject ? typedComparison(subject, "=", test) : test,
        result: this.expression(),
      });
    } while (tokens.accept("when"));
    const otherwise = tokens.accept("else") ? this.expression() : literal(null, VOID);
    tokens.expect("end");
    return typedCase(branches, otherwise);
  }

  #closed<Inner>(inner: Inner): Inner {
    this.#tokens.expect(")");
    return inner;
  }
}
